"""What Claude was taught in several projects."""

import pytest

import memsync
from memsync.fulltext.similar import alike
from tests.projects.test_named_stores import start
from tests.support.lab import FAILED, note

WORDINGS = (
    "Never push to main without asking first. Always open a pull request and wait for approval.\n",
    "Do not push to main without asking. Open a pull request, and wait for the user's approval.\n",
    "Ask first, and never push to main directly: always open a pull request for approval.\n",
)
OTHERS = ("Answer in Dutch.", "Charts use the colour-blind palette.", "Shell scripts start with strict mode.")
WHY = "\n\n**Why:** the user said so.\n**How to apply:** always, when the user asks for it.\n"


def teach(laptop, number, kind="feedback"):
    rule = note("push", WORDINGS[number % 3], WORDINGS[number % 3][:40], kind=kind)
    other = note("other", OTHERS[number % 3] + WHY, OTHERS[number % 3], kind="user" if number < 3 else "project")
    saved = rule.replace("\n", "\r\n").encode("utf-8-sig") if number == 1 else rule
    return laptop.project(f"code/p{number}", {f"push{number}.md": saved, "other.md": other})


def offered(laptop):
    return [[path.rpartition("/")[2] for path in each.paths] for each in memsync.review(laptop.machine).repeated]


def test_the_first_migrate_counts_them_and_promoting_one_settles_it(lab):
    projects = [teach(lab.a, number) for number in range(3)] + [teach(lab.a, 3, "project")]
    said = [[n.cause for n in lab.a.migrate(remote=lab.remote).notices if n.kind == "repeated"] for _ in range(2)]
    assert "taught 1 thing" in said[0][0] and said[1] == []
    lab.join()
    assert offered(lab.b) == [["push0.md", "push1.md", "push2.md"]]
    memsync.promote(lab.a.machine, projects[1].memory / "push1.md")
    lab.settle()
    assert offered(lab.a) == offered(lab.b) == []


def test_leaving_them_lasts_on_every_device_until_it_is_taught_again(lab):
    teach(lab.a, 0), teach(lab.a, 1)
    lab.join()
    assert "`memsync promote projects/code+p0/push0.md`" in lab.a.run("review")
    assert "no sides" in lab.a.run("review", "push0", "--keep", "1", code=FAILED)
    lab.a.run("review", "push0", "--keep", "both")
    memsync.forget(lab.a.machine)
    lab.settle()
    assert offered(lab.a) == offered(lab.b) == []
    teach(lab.b, 2)
    lab.settle()
    assert offered(lab.a) == [["push0.md", "push1.md", "push2.md"]]
    assert "push0.md --keep all`" in lab.a.run("review")
    lab.a.run("review", "push0", "--keep", "all")
    assert offered(lab.a) == []


def test_what_a_named_store_has_taken_is_not_offered_to_the_default_one(lab):
    teach(lab.a, 0)
    work = teach(lab.a, 1)
    lab.join()
    start(lab, lab.a, only=[work.path])
    lab.settle()
    assert offered(lab.a) == offered(lab.b) == []


@pytest.mark.parametrize(
    "texts",
    [
        ("推送到主分支之前必须先询问用户", "推送到主分支之前一定要先询问", "图表使用色盲友好的配色"),
        ("Не пушить в main без спроса.", "НЕ ПУШИТЬ в main, спроса нет", "Отвечай кратко."),
    ],
)
def test_any_script_and_only_across_projects(texts):
    encoded = [text.encode() for text in texts]
    assert alike(encoded, "abc") == [[0, 1]] and alike(encoded, "aab") == []


@pytest.mark.parametrize(
    "rules",
    [
        "Der Nutzer möchte, dass die {} immer {} sind, weil er sie nicht {} will.|Tests grün flicken|Mails kurz lesen",
        "Пользователь всегда хочет {}, потому что он не {} это {}.|тесты любит чинить|краткости может читать",
        "L'utilisateur veut toujours des {} {} parce qu'il ne les {} pas.|tests verts répare|mails courts lit",
        "El usuario siempre quiere que los {} sean {} porque no los {}.|tests verdes arregla|correos cortos lee",
    ],
)
def test_a_shared_language_is_not_a_shared_rule(rules):
    frame, one, other = rules.split("|")
    texts = [frame.format(*words.split()).encode() for words in (one, other, one)]
    assert alike(texts, "abc") == [[0, 2]]


def test_one_rule_in_a_hundred_projects_is_one_group():
    texts = [WORDINGS[number % 3].encode() for number in range(100)]
    assert alike([*texts, b"", b"..."], [str(number) for number in range(102)]) == [list(range(100))]
