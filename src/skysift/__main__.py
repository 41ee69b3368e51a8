"""`python -m skysift`, which is also how `torchrun` starts it."""

from skysift.cli.main import main

if __name__ == "__main__":
    main()
