"""The HTTP routes: parse, call a service, format."""
