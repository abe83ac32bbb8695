"""Data-parallel training under torchrun. A single process is a process group of size 1."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor, nn

from thimble.errors import ThimbleError
from thimble.hardware.config import HardwareConfig
from thimble.hardware.workers import count_usable_cores

PROCESS_GROUP_TIMEOUT = timedelta(minutes=5)  # for a peer that hangs without disconnecting
RESUME_ADVICE = "`dvc repro` resumes from the last finished epoch"


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    def wrap_network(self, network: nn.Module) -> nn.Module:
        """Return the network with its gradients averaged across the processes."""
        return network if self.size == 1 else nn.parallel.DistributedDataParallel(network)

    def all_reduce(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def broadcast[T](self, value: T) -> T:
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values)
        return values[0]


def needs_launcher(config: HardwareConfig) -> bool:
    return config.processes * config.nodes > 1 and "LOCAL_RANK" not in os.environ


def launch_workers(config: HardwareConfig) -> None:
    """Rerun the current command under torchrun, once per process on this node."""
    if sys.platform == "win32":  # its torch build lacks the libuv store that torchrun requires
        raise ThimbleError(
            "Windows cannot run several processes; set hardware.processes to 1, or use WSL"
        )
    from torch.distributed import run as torchrun
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    if config.nodes == 1:
        options = ["--standalone", "--local-addr=127.0.0.1"]
        if sys.platform == "linux":
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    else:
        # Static ranks, so that rank 0, which writes the outputs, is on the node that runs DVC.
        options = [
            f"--nnodes={config.nodes}",
            f"--node-rank={os.environ.get('THIMBLE_NODE', '0')}",
            f"--rdzv-endpoint={config.rendezvous}",
        ]
    core_count = min(torch.get_num_threads(), count_usable_cores())
    os.environ["OMP_NUM_THREADS"] = str(max(1, core_count // config.processes))
    try:
        torchrun.run(
            torchrun.parse_args([*options, f"--nproc-per-node={config.processes}", *sys.argv])
        )
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        raise ThimbleError(
            f"training process {rank} failed or was killed (exit code {failure.exitcode}). "
            f"{RESUME_ADVICE}"
        ) from error
    except dist.DistError as error:
        raise ThimbleError(
            f"distributed rendezvous failed (hardware.rendezvous={config.rendezvous}, "
            f"hardware.nodes={config.nodes}): {error}. {RESUME_ADVICE}"
        ) from error
    except SignalException as error:
        raise KeyboardInterrupt from error


@contextmanager
def join_process_group(config: HardwareConfig, device: torch.device) -> Iterator[ProcessGroup]:
    """Join torchrun's process group, if `config` asks for more than one process."""
    if config.processes * config.nodes == 1:
        yield ProcessGroup()
        return
    if needs_launcher(config):
        raise ThimbleError(
            "hardware.processes and hardware.nodes must be 1 outside torchrun; to use several, "
            "train with `dvc repro`"
        )
    if device.type == "mps":
        raise ThimbleError("several processes cannot share MPS; set hardware.device to cpu")
    threading.Thread(target=_exit_with_launcher, args=[os.getppid()], daemon=True).start()
    dist.init_process_group(
        backend="nccl" if device.type == "cuda" else "gloo", timeout=PROCESS_GROUP_TIMEOUT
    )
    try:
        yield ProcessGroup(dist.get_rank(), dist.get_world_size())
        dist.barrier()
    except RuntimeError as error:
        if isinstance(error, dist.DistError) or "gloo" in str(error):
            raise ThimbleError(
                f"lost the connection to another training process. {RESUME_ADVICE}"
            ) from error
        raise
    finally:
        dist.destroy_process_group()


def _exit_with_launcher(launcher_pid: int) -> None:
    # torchrun's workers would survive its `kill -9`, and overwrite the next run's files.
    while os.getppid() == launcher_pid:
        time.sleep(0.1)
    os._exit(1)
