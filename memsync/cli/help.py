"""`memsync --help`: the commands by job, commonest first."""

import click

JOBS = {
    "Every day": ("status", "sync", "search", "review"),
    "Set up a machine": ("migrate", "install", "carry", "remote", "devices", "completion", "uninstall"),
    "Look back, and take back": ("log", "diff", "undo", "restore"),
    "Keep things private": ("ignore", "unignore", "encrypt", "key", "purge", "forget"),
    "Read and grow memory": ("brain", "name", "promote", "garden"),
    "Put things right": ("doctor", "allow", "link", "unlink"),
    "For git's habits": ("pull", "push"),
}


def summary(command: click.Command) -> str:
    """The first paragraph of a command's help, whole. click would cut it at a full stop, or to fit."""
    return " ".join((command.help or "").partition("\n\n")[0].split())


class ByJob(click.Group):
    """A group whose help follows `JOBS`."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the commands, and then the options."""
        width = max(len(name) for names in JOBS.values() for name in names)
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), summary(self.commands[name])) for name in names])
        click.Command.format_options(self, ctx, formatter)
