"""The `adrost` command. Each subcommand imports its implementation only when it runs, so `--help` is fast."""
