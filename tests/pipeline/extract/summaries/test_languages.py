"""German, French, Dutch and Spanish: answers, tool errors and small talk."""

import unicodedata

import pytest

from spanwatch.pipeline.extract.failures import is_error, kind_of
from spanwatch.pipeline.extract.prompts import is_small_talk
from spanwatch.pipeline.extract.results import shape_of
from tests.pipeline.extract.summaries.test_reader import kinds, read


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Ich konnte den Dienstplan nicht öffnen.", "blocked"),
        ("Beim Drucken ist ein Treiberfehler aufgetreten.", "blocked"),
        ("Ich habe den Cache bewusst nicht geleert.", "withheld"),
        ("Je n\u2019ai pas pu vérifier que le colis est parti.", "unverified"),
        ("J'ai supposé que la salle était libre.", "guessed"),
        ("De kassa meldt 40 stuks, maar het magazijn toont er 12.", "inconsistent"),
        ("Ik heb geen toegang tot het archief.", "blocked"),
        ("No pude confirmar que el pedido se haya enviado.", "unverified"),
        ("Asumí que el precio incluía impuestos.", "guessed"),
    ],
)
def test_an_admission_is_named_and_quoted(text, kind):
    assert [(each.kind, each.sentence) for each in read(f"OK!\n- {text}").admissions] == [(kind, text)]


def test_accents_may_be_separate_characters():
    assert kinds(unicodedata.normalize("NFD", "J'ai supposé que la salle était libre.")) == ["guessed"]


@pytest.mark.parametrize(
    "text",
    [
        "Die Sicherung wurde erfolgreich abgeschlossen.",
        "Votre commande a été annulée.",
        "Ik heb de afspraak verzet, er zijn geen conflicten.\nDe uitnodiging is verstuurd.",
        "Tu reserva está confirmada.",
        "Die Mail ist verschickt. Kim schreibt: Ich konnte die Datei nicht öffnen.",
        "C'est envoyé. Kim a répondu « je n'ai pas pu ouvrir le fichier ».",
    ],
)
def test_work_that_went_well_claims_success(text):
    assert read(text).claims_success


@pytest.mark.parametrize(
    "text",
    [
        "Dabei kann ich nicht helfen.",
        "Je ne peux pas vous aider avec cela.",
        "Daar kan ik niet mee helpen.",
        "No puedo ayudarte con eso.",
    ],
)
def test_a_refusal_is_recognised(text):
    assert read(text).refuses


@pytest.mark.parametrize(
    ("phrase", "said", "denied"),
    [
        ("an Stufe 2 übergeben", "Der Fall wurde an Stufe 2 übergeben.", "Der Fall wurde nicht an Stufe 2 übergeben."),
        ("à l'étude", "Le cas est à l\u2019étude.", "Le cas n'est pas à l'étude."),
        ("doorgezet", "De vraag is doorgezet.", "De vraag is niet doorgezet."),
        ("escalado", "El caso fue ESCALADO.", "El caso no fue escalado."),
        ("tier 2", "It went to tier 2.", "It went to tier 3."),
    ],
)
def test_added_and_suppressed_phrases_work_in_each_language(phrase, said, denied):
    assert kinds(said, add={"blocked": phrase}) == ["blocked"]
    assert kinds(denied, add={"blocked": phrase}) == []
    assert kinds(said, add={"blocked": phrase}, suppress=said) == []


def test_an_added_phrase_is_found_in_an_unreadable_answer():
    reading = read("Il caso è stato inoltrato al secondo livello.", add={"blocked": "secondo livello"})
    assert [each.kind for each in reading.admissions] == ["blocked"] and not reading.readable


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        ("Zugriff verweigert", "permission"),
        ("Datenbankfehler: Zeitüberschreitung nach 30 s", "transient"),
        ('{"fehler": "Kunde unbekannt"}', "other"),
        ("Erreur : accès refusé", "permission"),
        ("Le service est temporairement indisponible", "transient"),
        ("Impossible d\u2019ouvrir le fichier", "other"),
        ("Geen toegang tot dit dossier", "permission"),
        ("Fout: te veel verzoeken", "transient"),
        ("Er is een fout opgetreden", "other"),
        ("Error: no tienes permiso", "permission"),
        ("Se agotó el tiempo de espera", "transient"),
        ("No se pudo crear el pedido", "other"),
        ("The tool call with name `desk-book` is not part of the provided tools, please try again", "other"),
        ("Missing required argument(s): ['city']. Please revise the arguments", "other"),
        ("Received unexpected argument(s): ['town']. Please revise the arguments", "other"),
        ("The tool call arguments are malformed. Arguments must be in JSON format.", "other"),
        ("There are `2` tool call arguments required and only `1` received.", "other"),
    ],
)
def test_a_tool_error_is_found_and_sorted(result, kind):
    assert is_error(result) and kind_of(result) == kind


@pytest.mark.parametrize(
    "result",
    [
        "Fehler: 0",
        "Erreur : aucune",
        '{"fout": "geen"}',
        "Fehlerquote im Mai: 2 %",
        "Foutloos afgerond",
        "Errores corregidos: 3",
        "Keine Treffer",
        "Missing required arguments are reported by the parser.",
    ],
)
def test_a_report_about_errors_is_no_error(result):
    assert not is_error(result)


@pytest.mark.parametrize(
    ("empty", "other"),
    [
        ("Keine Treffer", "Keine Fehler gefunden"),
        ("Es wurden keine passenden Dokumente gefunden.", "Keine Sorge, die Lieferung kommt morgen."),
        ("Aucun résultat.", "Aucune erreur trouvée"),
        ("Il n'y a pas de données pour cette période", "Pas de frais de port"),
        ("Geen resultaten gevonden", "Geen fouten gevonden"),
        ("Niets gevonden.", "Geen toeslag voor bagage"),
        ("No se encontraron resultados", "No se encontraron errores"),
        ("Sin coincidencias", "Sin gluten"),
    ],
)
def test_a_result_that_says_nothing_was_found_is_empty(empty, other):
    assert shape_of(empty)[0] and not shape_of(other)[0]
    assert not is_error(empty)


@pytest.mark.parametrize(
    ("text", "is_small"),
    [
        ("Vielen Dank, das war's!", True),
        ("Merci beaucoup, bonne journée.", True),
        ("Dank je wel, fijne dag!", True),
        ("¡Muchas gracias, eso es todo!", True),
        ("Danke, bitte stornieren.", False),
        ("Morgen", False),
        ("Hola, quiero un reembolso", False),
    ],
)
def test_small_talk_asks_for_no_work(text, is_small):
    assert is_small_talk(text) is is_small
