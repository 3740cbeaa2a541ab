"""The commands: parse, call a service, format."""
