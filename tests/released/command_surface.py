"""Describes the commands, with their arguments, options and environment variables."""

from importlib.metadata import entry_points

import click


def describe_commands():
    [script] = entry_points(group="console_scripts", name="reconciler")
    return describe_command("reconciler", script.load())


def describe_command(name, command, parent=None):
    context = click.Context(command, parent, **command.context_settings)
    surface = {name: {}}
    parameters = command.get_params(context)
    # An argument's name is not typed, so its position stands for it.
    arguments = [one for one in parameters if isinstance(one, click.Argument)]
    for position, argument in enumerate(arguments, 1):
        surface[f"{name} <argument {position}>"] = _facts(name, argument)
    for option in parameters:
        if isinstance(option, click.Option):
            for flag in [*option.opts, *option.secondary_opts]:
                surface[f"{name} {flag}"] = _facts(name, option)
    if isinstance(command, click.Group):
        for word in command.list_commands(context):
            surface |= describe_command(
                f"{name} {word}", command.get_command(context, word), context
            )
    return surface


def _facts(command, parameter):
    is_flag = getattr(parameter, "is_flag", False)
    facts = {
        "of": command,
        "required": parameter.required,
        "values": 0 if is_flag else parameter.nargs,
    }
    # click has a private marker for "no default".
    default = parameter.default if isinstance(parameter.default, str | int | float) else None
    if not parameter.required:
        facts["default"] = bool(default) if is_flag else None if default is None else str(default)
    if parameter.multiple:
        facts["repeats"] = True
    if variables := parameter.envvar:
        facts["variables"] = [variables] if isinstance(variables, str) else list(variables)
    if isinstance(parameter.type, click.Choice):
        facts["choices"] = list(parameter.type.choices)
    return facts
