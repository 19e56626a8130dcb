"""How work meets its process and machine: threads, files, messages to the user, and an orderly end."""
