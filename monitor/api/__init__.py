"""What `import monitor` offers. The commands `score`, `gate`, `compare` and `export` call it too."""
