// Drives a server with OpenWhisk's own client, and prints what it saw.
const fs = require('fs');
const openwhisk = require('openwhisk');

const client = openwhisk();

async function exercise(name, file, kind, field) {
  const action = fs.readFileSync(`../examples/${file}`, 'utf8');
  const created = await client.actions.create({ name, action, kind });
  const answered = await client.actions.invoke({ name, params: { n: 1000 }, blocking: true });
  const stored = await client.activations.get(answered.activationId);
  return {
    kind: created.exec.kind,
    answer: answered.response.result[field],
    stored: stored.response.result[field],
    path: stored.annotations.find(({ key }) => key === 'path').value,
  };
}

async function main() {
  const collatz = await exercise('collatz', 'collatz.js', 'nodejs:default', 'start');
  const primes = await exercise('primes', 'primes.py', 'python:3.11', 'primes');
  const listed = (await client.actions.list()).map(({ name }) => name).sort();
  await client.actions.delete(['collatz', 'primes']);
  const afterDelete = await client.actions.get('primes').catch((error) => error.statusCode);
  console.log(JSON.stringify({ collatz, primes, listed, afterDelete }));
}

main();
