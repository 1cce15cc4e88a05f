"""The `prdb` command: the installer and the embedded server."""
