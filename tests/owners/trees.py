from prowbot.owners import Layout, Owners

STOP = "\noptions: {no_parent_owners: true}"
AUTO = "\noptions: {auto_approve_unowned_subfolders: yes}"
BROKEN = "approvers:\n\t- someone"


def tree(files, collaborators=None):
    sources = {path: text.encode() for path, text in files.items()}
    return Owners(sources, Layout(markdown_headers=True), collaborators)
