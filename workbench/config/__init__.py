"""The settings schema, with one file for each section, and the code that reads and writes it as YAML.

`root.Config` is the whole file. A field's description becomes its comment in an exported file.
"""
