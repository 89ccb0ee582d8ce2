"""The IPython magics: `%%semcache`, `%semcache`, `%agent`, `%attention` and `%gaps`."""
