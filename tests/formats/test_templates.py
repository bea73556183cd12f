import pytest

from prowbot.formats.templates import Template, TemplateError

VALUES = {"Org": "acme", "Title": "{{.Org}}", "Pulls": [{"Number": 7}, {"Number": 8}], "None": [], "Many": [0] * 100}


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{{ .Title }} of {{.Org}}", "{{.Org}} of acme"),
        ("{{with index .Pulls 0}}{{.Number}} {{$.Org}}{{end}}", "7 acme"),
        ("{{(index .Pulls 1).Number}}", "8"),
        ('{{if eq .Org "x"}}a{{else if or (ne .Org "acme") (eq 1 2 1)}}b{{else}}c{{end}}', "b"),
        ("{{if and .None (index .None 0)}}a{{else}}b{{end}}", "b"),
        ("{{range $i, $p := .Pulls}}{{if $i}}, {{end}}#{{$p.Number}}{{end}}", "#7, #8"),
        ('a  {{- /* }} */ -}}\n b{{"}}"}}', "ab}}"),
        ('{{$x := "a b"}}{{$x | urlquery | printf "%s=%q" "q"}}', 'q="a+b"'),
    ],
)
def test_renders_as_go_does(source, text):
    assert Template(source).render(VALUES) == text


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("{{if .Org}}", "has no `end`"),
        ("{{end}}", "has no `if`"),
        ("{{.Org", "lacks its"),
        ('{{template "x"}}', "`template` is not supported"),
        ("{{" + "(" * 500 + "}}", "levels deep"),
        ("{{.Team}}", "no field `.Team`"),
        ("{{.Org.upper}}", "no field `.upper`"),
        ("{{range $.Many}}" * 5 + "{{end}}" * 5, "steps"),
        ('{{$x := "a"}}{{range .Many}}{{$x = print $x $x}}{{end}}', "characters"),
    ],
)
def test_says_why_it_refuses(source, reason):
    with pytest.raises(TemplateError, match=reason):
        Template(source).render(VALUES)
