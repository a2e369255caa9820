<?php
// The server of the test image "php". It speaks HTTP itself, because `php -S` forgets all state after each request.

namespace Server;

const MARKER = "XXX_THE_END_OF_A_WHISK_ACTIVATION_XXX\n";

/** Returns a request's path and body. */
function receive($client): array
{
    $path = explode(' ', (string) fgets($client))[1] ?? '';
    $headers = [];
    while (($line = trim((string) fgets($client))) !== '') {
        [$name, $value] = explode(':', strtolower($line), 2);
        $headers[$name] = trim($value);
    }
    if (!isset($headers['transfer-encoding'])) {
        return [$path, stream_get_contents($client, (int) ($headers['content-length'] ?? 0))];
    }
    $body = '';
    do {
        $size = hexdec(trim((string) fgets($client)));
        $body .= stream_get_contents($client, $size);
        fgets($client);
    } while ($size > 0);
    return [$path, $body];
}

function export(string $name, mixed $value): void
{
    $_ENV[$name] = is_string($value) ? $value : json_encode($value);
    putenv("$name=$_ENV[$name]");
}

/** Loads the action, and returns the name of its function. */
function initialise(array $given): string
{
    foreach ($given['env'] ?? [] as $name => $value) {
        export($name, $value);
    }
    if ($given['binary'] ?? false) {
        file_put_contents('/tmp/action.zip', base64_decode($given['code'], true));
        (new \PharData('/tmp/action.zip'))->extractTo('/action', null, true);
    } else {
        file_put_contents('/action/index.php', $given['code'] ?? '');
    }
    require '/action/index.php';
    $main = $given['main'] ?? 'main';
    return function_exists($main) ? $main : throw new \Exception("the action has no function $main");
}

function run(string $main, array $request): array|object
{
    try {
        foreach (array_diff_key($request, ['value' => null]) as $name => $value) {
            export('__OW_' . strtoupper($name), $value);
        }
        $result = $main($request['value'] ?? []);
        if (!is_array($result)) {
            throw new \Exception('the action did not return an array');
        }
        return $result ?: new \stdClass();
    } finally {
        fwrite(STDOUT, MARKER);
        fwrite(STDERR, MARKER);
    }
}

function serve(): void
{
    $listener = stream_socket_server('tcp://0.0.0.0:8080') ?: exit(1);
    $main = null;
    while ($client = stream_socket_accept($listener, -1)) {
        try {
            [$path, $body] = receive($client);
            $request = json_decode($body, true, flags: JSON_THROW_ON_ERROR);
            if ($path === '/init' && $main === null) {
                $main = initialise($request['value']);
                $result = ['ok' => true];
            } elseif ($path === '/run' && $main !== null) {
                $result = run($main, $request);
            } else {
                throw new \Exception("$path is out of turn");
            }
            [$status, $answer] = ['200 OK', json_encode($result, JSON_THROW_ON_ERROR)];
        } catch (\Throwable $error) {
            [$status, $answer] = ['502 Bad Gateway', json_encode(['error' => $error->getMessage()], JSON_INVALID_UTF8_SUBSTITUTE)];
        }
        $length = strlen($answer);
        // A client that only tried the port has gone already.
        @fwrite($client, "HTTP/1.1 $status\r\nContent-Type: application/json\r\nContent-Length: $length\r\nConnection: close\r\n\r\n$answer");
        fclose($client);
    }
}

serve();
