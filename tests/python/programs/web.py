"""A web application for gunicorn."""
from work import burn


def application(environment, start_response):
    burn(10)
    start_response('200 OK', [('Content-Length', '3')])
    return [b'ok\n']
