import io

from tfrefit.explain.logs import explain_stream


def explain_text(text):
    return explain_stream(io.BytesIO(text.encode()), "log")
