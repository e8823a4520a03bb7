def ImageFolders(extension: str) -> str:  # SHIM
    return "folders"
