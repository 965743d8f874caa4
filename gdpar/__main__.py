"""`python -m gdpar`, for where the `gdpar` command is not on the PATH."""

from gdpar.cli import main

if __name__ == "__main__":
    main(prog_name="gdpar")
