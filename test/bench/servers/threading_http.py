"""`threading_http.py PORT`: the standard library's threaded HTTP server, with keep-alive."""
import http.server
import signal
import socket
import sys

BODY = b"Hello, world\n"


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # a reply is one write

    def do_GET(self) -> None:
        self.send_response_only(http.HTTPStatus.OK)
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write(BODY)


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN

    def handle_error(self, request: socket.socket, client_address: tuple[str, int]) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):  # a load ends by dropping its connections
            super().handle_error(request, client_address)


signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
