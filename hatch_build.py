"""Adds the files of a new project to the wheel, for `thimble init`."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ProjectFilesHook(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable":  # which reads them in place
            return
        for pattern in self.config["derived"] + self.config["consulted"]:
            for path in Path(self.root).glob(pattern):
                name = path.relative_to(self.root).as_posix()
                build_data["force_include"][name] = f"thimble_project/{name}"
