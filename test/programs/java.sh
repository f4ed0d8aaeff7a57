#!/bin/bash
# A JVM echo server: one java.lang.Thread per socket, with collections while threads block.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
need openjdk-17-jdk-headless
choose_port
cat >Echo.java <<'JAVA'
import java.io.*;
import java.net.*;

public class Echo {
    static int overflow(int depth) {
        try { return overflow(depth + 1); } catch (StackOverflowError e) { return depth; }
    }

    static void serve(Socket socket, boolean stress) {
        try (socket) {
            if (stress) { overflow(0); System.gc(); } // guard pages and a safepoint
            var in = new DataInputStream(socket.getInputStream());
            for (int size; (size = in.readInt()) > 0;) socket.getOutputStream().write(in.readNBytes(size));
        } catch (IOException e) {
            e.printStackTrace();
        }
    }

    public static void main(String[] args) throws IOException {
        var listener = new ServerSocket(Integer.parseInt(args[0]), 1024, InetAddress.getLoopbackAddress());
        for (int n = 1;; n++) {
            Socket socket = listener.accept();
            boolean stress = n % 50 == 0;
            new Thread(() -> serve(socket, stress)).start();
        }
    }
}
JAVA
timeout 15 javac -J-XX:TieredStopAtLevel=1 Echo.java 2>javac.log || fail "cannot compile the server"

serve java -Xmx256m -Djava.net.preferIPv4Stack=true -cp . Echo "$PORT"
client <<'PY'
from peer import *

def work(i, sock):
    with sock:
        for n in range(ROUNDS):
            data = payload(i)[n:]
            sock.sendall(len(data).to_bytes(4, "big") + data)
            expect(receive(sock, len(data)), data)
        sock.sendall(bytes(4))

exercise(lambda i: connect(), work)
PY
idle_connection
stop 143 # the JVM's status after SIGTERM
pass
