import sys

from cle_fft._cli import main

if __name__ == "__main__":
    sys.exit(main())
