"""One decision as a self-contained HTML page for an auditor."""

import base64

import jinja2

from sigmodels.signers.records import DecisionDetails


def render_decision_page(decision: DecisionDetails) -> str:
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["signed"] = lambda value: "none" if value is None else f"{value:+.2f}"
    return environment.get_template("decision.html").render(dict(decision))
