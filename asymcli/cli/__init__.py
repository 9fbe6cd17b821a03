"""Arguments in, Rich out. It may import everything, but only once a command runs."""


def main() -> None:
    """Run the `asymcli` command. Ctrl-C is quiet even during the imports."""
    try:
        from asymcli.cli.app import app, reported

        with reported():  # help and the version are printed before any command runs
            app(prog_name="asymcli")
    except KeyboardInterrupt:
        raise SystemExit(130) from None
