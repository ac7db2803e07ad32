"""All calls of the C libraries that decode grids. They run in the child process of `runtime/isolation.py`.

These files import no pandas, and a library only inside a function: so the child starts quickly, and the
parent never loads the library.
"""
