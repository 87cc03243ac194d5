"""One YAML card per dataset."""
