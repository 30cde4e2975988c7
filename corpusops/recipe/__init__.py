"""The YAML file that describes one dataset."""
