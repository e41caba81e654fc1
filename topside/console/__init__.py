"""The operators' web and terminal consoles. Only `server`, `api` and `access_control` use the web stack."""
