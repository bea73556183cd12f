"""Terraform code that needs no provider from the network."""


def data(name, value, more=""):
    return f'resource "terraform_data" "{name}" {{\n  input = "{value}"\n  {more}\n}}\n'


def provisioned(command):
    return data("slow", "v1", f'provisioner "local-exec" {{\n    command = "{command}"\n  }}')


def statuses(pull):
    return pull.statuses["terraform/plan"], pull.statuses["terraform/apply"]
