import pytest

from prowbot.plugins.ci.runs import Run
from tests.plugins.terraform.samples import data, statuses

DECLARED = """
version: 3
automerge: true
projects:
  - {name: staging, dir: app, workspace: staging, autoplan: {when_modified: ["*.tf", ../shared/**]}}
  - {name: live, dir: app, workspace: live, autoplan: {enabled: false}}
  - {name: typo, dir: dsn}
  - {name: grunt, dir: grunt, workflow: terragrunt}
"""
APP = 'variable "size" {}\n' + data("a", "${terraform.workspace} ${var.size}")
FILES = {"atlantis.yaml": DECLARED, "app/main.tf": APP, "app/env/staging.tfvars": 'size = "s"\n', "grunt/main.tf": "\n"}


@pytest.mark.config(files=FILES)
async def test_projects_come_from_atlantis_yaml_on_the_base_branch(bot, infra, repo, erin):
    changes = {"shared/x.txt": "1", "grunt/main.tf": "# new\n", "atlantis.yaml": "version: 3\n"}
    pull = await erin.open_pull(repo, files=changes)
    assert "`automerge` and `projects.workflow`" in bot.reply(pull)
    assert '"staging s"' in infra.comment(pull)
    assert "needs the custom workflow `terragrunt`" in infra.comment(pull)
    assert await infra.locks() == {"app": pull.number}
    assert statuses(pull) == ("failure", "pending")

    await erin.comment(pull, "atlantis plan -p live -- -var 'size=$(HOME) `id`; x'")
    assert '"live $(HOME) `id`; x"' in infra.comment(pull)
    await erin.comment(pull, "atlantis plan -d grunt -w other")
    assert "has no such project" in bot.reply(pull)

    outside = await erin.open_pull(repo, files={"dns/main.tf": "\n"})
    await erin.push(outside, files={"dns/main.tf": "# again\n"})
    reply = bot.reply(outside)
    assert "changes in `dns` are not planned" in reply
    assert "It declares `dsn`, where there is no Terraform code." in reply


@pytest.mark.config(files={"atlantis.yaml": "version: 3\nprojects:\n  - dir: ../up\n"})
async def test_a_broken_atlantis_yaml_blocks_all_but_its_repair(infra, repo, pull, erin):
    repair = await erin.open_pull(repo, files={"atlantis.yaml": "version: 3\n"})

    assert "line 3: `a project needs" in infra.comment(pull).replace("`` ", "`")
    assert (statuses(pull), statuses(repair)) == (("error", "error"), ("success", "success"))


@pytest.mark.config(files={"old/main.tf": data("a", "v1")})
async def test_a_deleted_project_is_called_out_and_not_planned(bot, infra, repo, erin):
    pull = await erin.open_pull(repo, files={"old/main.tf": None})

    assert "**Deleted:** `old`" in infra.comment(pull)
    assert await bot.rows(Run) == []


async def test_state_that_would_be_lost_or_open_to_jobs_is_refused(infra, repo, erin, tmp_path):
    pull = await erin.open_pull(repo, files={"prod/main.tf": 'terraform {\n  backend "local" {}\n}\n'})
    assert "The local backend's path is not inside state_dir" in infra.comment(pull)

    await erin.push(pull, {"prod/main.tf": f'terraform {{\n  backend "local" {{ path = "{infra.state_dir}/x" }}\n}}\n'})
    assert statuses(pull) == ("success", "success")

    await infra.configure(runners={"local": {"secrets_dir": str(infra.state_dir / "secrets")}})
    await erin.comment(pull, "atlantis plan")
    assert "Any job could read" in infra.comment(pull)


async def test_a_push_supersedes_a_plan_and_a_timeout_ends_one(bot, infra, repo, erin, tmp_path):
    program = tmp_path / "hangs"
    program.write_text(f"#!/bin/sh\ntouch {infra.state_dir}/begun\nexec sleep 600\n")
    program.chmod(0o755)
    await infra.configure(program=str(program))
    bot.waits_for_jobs = False
    pull = await erin.open_pull(repo, files={"prod/main.tf": "\n"})
    await infra.until_there_is("begun")

    bot.waits_for_jobs = True
    await erin.push(pull, files={"prod/main.tf": None, "README.md": "instead"})
    assert [run.state for run in await bot.rows(Run)] == ["aborted"]

    await infra.configure(program=str(program), plan_timeout="200ms")
    await erin.push(pull, files={"prod/main.tf": "\n"})
    assert "timed out" in infra.comment(pull)


async def test_only_listed_bases_are_planned_even_after_a_wait_for_the_lock(bot, infra, repo, erin):
    repo.create_branch("mine")
    await infra.configure(runners={"default": "kubernetes"})  # where a plan fails at once
    holder, waiter = [await erin.open_pull(repo, files={f"prod/{name}.tf": "\n"}, base="mine") for name in "ab"]
    await infra.configure(plan_branches=["main"], apply_branches=[])

    await erin.comment(holder, "atlantis unlock\natlantis plan")
    assert "Its base is `mine`, and only pull requests into `main` are planned" in bot.reply(holder)
    assert "`plan_branches`" in infra.comment(waiter)
    assert (statuses(holder), await infra.locks(), await bot.rows(Run)) == (("error", "error"), {}, [])

    await erin.push(holder, files={"prod/a.tf": None, "README.md": "instead"})
    assert statuses(holder) == ("success", "success")
    await erin.retarget(holder, "main")
    await erin.comment(holder, "atlantis apply")
    assert "nothing is applied here" in bot.reply(holder)
