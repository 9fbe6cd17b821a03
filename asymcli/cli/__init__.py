"""Arguments in, Rich out."""


def main() -> None:
    try:
        from asymcli.cli.app import app

        app(prog_name="asymcli")
    except KeyboardInterrupt:
        raise SystemExit(130) from None
