"""`make docs`: the manual's pages as they are, and a reference from the docstrings."""

from cle_fft import __version__

project, release = "cle-fft", __version__
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "code"
autodoc_default_options = {"members": True}
autodoc_typehints = "none"
napoleon_use_ivar = True
