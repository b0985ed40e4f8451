"""`python -m streams` is `hinrec`."""

from streams.cli import main

if __name__ == "__main__":
    main(prog_name="hinrec")
