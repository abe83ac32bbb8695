"""From a data source to a `Dataset`: download, layout discovery, reading and splitting."""
