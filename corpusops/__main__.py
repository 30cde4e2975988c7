"""`python -m corpusops` is the command line."""

from corpusops.cli.app import main

if __name__ == "__main__":
    main()
