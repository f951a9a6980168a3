"""Write docs/settings.md from the code: `python -m tests.docs.settings_reference`."""

from pydantic import ByteSize

from spanwatch.edges.ingest.settings import IngestSettings
from spanwatch.edges.metrics.caps import MetricsSettings
from spanwatch.edges.notify.settings import NotifySettings
from spanwatch.edges.web.settings import WebSettings
from spanwatch.logs import LogSettings
from spanwatch.runtime.embedded.settings import EmbeddedSettings
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.settings import PREFIX, CoreSettings, HostPort
from tests.support.programs import ROOT

PAGE = ROOT / "docs" / "settings.md"
SECTIONS = {
    "[Runs](runs.md) and [rules](rules.md)": CoreSettings,
    "[Receiving spans](ingest.md)": IngestSettings,
    "[The web port](api.md)": WebSettings,
    "[Notifiers](notifiers.md)": NotifySettings,
    "[Metrics](metrics.md)": MetricsSettings,
    "The log": LogSettings,
    "[The embedded runtime](operating.md)": EmbeddedSettings,
    "[Kafka](kafka.md)": KafkaSettings,
}
HEAD = """# Settings

<!-- Generated: python -m tests.docs.settings_reference -->

Settings are environment variables. An empty one counts as unset, and an unknown one is ignored. A time is a number of
seconds or a duration such as `15m`; a size is a number of bytes or such as `64MiB`.
"""


def shown(field):
    value = field.default
    if field.default_factory or value is None or value == ():
        return ""
    if field.annotation is ByteSize and isinstance(value, int):
        value = ByteSize(value).human_readable().replace(".0", "")
    elif isinstance(value, bool):
        value = str(value).lower()
    elif isinstance(value, float):
        value = f"{value:g}"
    elif isinstance(value, tuple) and not isinstance(value, HostPort):
        value = ",".join(value)
    return f"`{value}`"


def page():
    lines = [HEAD]
    for title, settings in SECTIONS.items():
        lines += [f"## {title}", "", "| Setting | Default | |", "|---|---|---|"]
        for name, field in settings.model_fields.items():
            meaning = " ".join((field.description or "").split())
            lines.append(f"| `{PREFIX}{name.upper()}` | {shown(field)} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
