"""The bundled configs; `asymcli init` lists them."""
