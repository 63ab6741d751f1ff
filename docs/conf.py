"""Sphinx settings. Build with ``sphinx-build -W docs docs/_build``."""

from importlib import metadata

project = "ordstat"
release = metadata.version("ordstat")
copyright = "the ordstat developers"

extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
exclude_patterns = ["_build"]
myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_digits = False
myst_heading_anchors = 3

autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
numpydoc_show_class_members = False

html_theme = "pydata_sphinx_theme"
html_title = "ordstat"
html_theme_options = {"navbar_center": [], "show_toc_level": 2}
html_sidebars = {"**": ["contents.html"]}
templates_path = ["_templates"]
