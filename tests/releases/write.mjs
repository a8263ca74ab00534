// `node tests/releases/write.mjs CHECKOUT` writes the fixture of a built release. See ../fixtures/README.md.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { lockHolder } from '#local-cluster';
import { descendantsOf, kill, postgresUrl, signal } from '#servers';
import { Backups, REPOSITORY, until } from '#testing';
import { History } from './history.mjs';
import { CheckoutCluster } from './checkout-cluster.mjs';

const SIZES = ['--workers', '3', '--cpu', '4', '--memory', '1Gi'];
const SETTINGS = {
  BERTH_SNAPSHOT_EVERY: '20',
  BERTH_YIELD_AFTER: '1s',
  BERTH_MIN_RUN_TIME: '1s',
  BERTH_ADMIT_WITHIN: '5s',
  // What ran before the fixture's reboot waits for this long.
  BERTH_LEASE: '20s',
  // The autoscaler's core has this setting, but no variable sets it, and its default of 2,000 events is megabytes.
  NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(
    "Object.defineProperty(Object.prototype, 'snapshotEvery', { value: 8, writable: true })",
  )}`,
};
const NOT_KEPT = /^(postgres|nats|logs|workers\/[^/]*\/images)(\/|$)|^instances\/(.*\/log|.*\.log)$/;
/** In place of the real one, so that the fixture is from before a reboot on every machine. */
const EARLIER_BOOT = '00000000-0000-4000-8000-000000000000';

assert(process.argv[2], 'usage: node tests/releases/write.mjs CHECKOUT');
const checkout = resolve(process.argv[2]);
const { version } = JSON.parse(fs.readFileSync(join(checkout, 'package.json'), 'utf8'));
const fixture = join(REPOSITORY, 'tests/fixtures', version);
assert(!fs.existsSync(fixture), `${fixture} exists, and a fixture is never written again`);
const release = new CheckoutCluster(checkout);
const files = new Map();

/** The cluster's first life leaves a job whose output was deleted for its age. */
async function pruneOneJob() {
  await release.spawn(['up', '--detach', ...SIZES], { env: { BERTH_RETENTION: '1s' } }).output();
  const job = await release.client.submit({ name: 'pruned', command: ['echo', 'gone'], cwd: '/' });
  await release.client.wait(job);
  await until(async () => (await release.berth('logs', job)).stderr.includes('was pruned'));
  await release.output('down');
}

async function checkEveryTypeOccurs() {
  const { eventData, scalingEventData } = await import(join(checkout, 'dist/libs/contracts/index.js'));
  const written = new Set((await release.events()).map(({ type }) => type));
  const missing = Object.keys({ ...eventData, ...scalingEventData }).filter((type) => !written.has(type));
  assert.deepEqual(missing, [], 'history.mjs must bring about every type of event');
}

/** Only what follows from the stored files: nothing that depends on the clock, a pid or a plan. */
async function recordAnswers() {
  const { head, autoscalerHead } = await release.json('audit', 'verify');
  const [jobs, nodes] = [await release.json('jobs'), await release.json('nodes')];
  const lastEndMs = Math.max(...jobs.map(({ endedAtMs = 0 }) => endedAtMs));
  const answers = { head, autoscalerHead, json: [], bytes: [], queries: [] };

  for (const args of [
    ['jobs'],
    ['jobs', '--state', 'failed', '--search', 'retried'],
    ['nodes'],
    ['group', 'list'],
    ...['placed', 'rescheduling', 'waiting', 'older'].map((group) => ['group', 'show', group]),
    ['token', 'list'],
    ['audit', 'state', '--at', String(head.position)],
    ['audit', 'state', '--at', String(Math.floor(head.position / 2))],
    ['audit', 'who', '--node', 'gpu-1', '--at', String(head.position)],
    ['audit', 'usage', '--by', 'node', '--to', new Date(lastEndMs).toISOString()],
  ])
    answers.json.push({ args, answer: await release.json(...args) });
  const { demand, ...scale } = await release.json('scale', 'status');
  answers.json.push({ args: ['scale', 'status'], answer: { ...scale, demand: { waiting: demand.waiting } } });
  const { folder, supervisorPid, processes, commandsGoTo, storage, ...status } = await release.json(
    'status',
    '--credentials',
  );
  answers.json.push({ args: ['status', '--credentials'], answer: status });

  for (const { id } of jobs.filter(({ name }) => ['bytes', 'half done'].includes(name)))
    answers.bytes.push({ args: ['logs', id], answer: await release.bytes('logs', id) });

  const ask = async (name, input) =>
    answers.queries.push({ name, input, answer: await release.answer(name, input) });
  for (const { id: job } of jobs)
    for (const name of ['job.get', 'job.attempts', 'job.logs']) await ask(name, { job });
  for (const { name: node } of nodes) await ask('node.get', { node });
  return answers;
}

/** The services stop in order, and then the machine goes down under the workers. Postgres is left to be dumped. */
async function goDown(history) {
  const workers = ['local-1', 'local-2', 'local-3', 'gpu-1'];
  const keepersAndTasks = descendantsOf(workers.map((name) => release.process(name)));
  await kill(lockHolder(release.folder));
  for (const name of ['autoscaler', 'gcs', 'scheduler', 'worker-gateway']) await release.stop(name);
  await history.endUnheard();
  const left = [...workers.slice(1).map((name) => release.process(name)), ...keepersAndTasks];
  // None of them may see another die, and record it.
  for (const one of left) signal(one, 'SIGSTOP');
  await Promise.all(left.map(kill));
}

async function keepDatabase(database, head) {
  const { ports, postgresPassword: password } = release.record;
  const databaseUrl = () => postgresUrl({ port: ports.postgres, password }, database);
  const backups = new Backups({ folder: release.folder, databaseUrl });
  assert.equal(
    (await backups.ledger(database)).at(-1).hash,
    head.hash,
    `${database} went on after it answered`,
  );
  assert.notDeepEqual(
    await backups.sql(database, 'SELECT FROM snapshots'),
    [],
    `${database} has no snapshot`,
  );
  await backups.dump(database, release.at('dump'), ['--inserts', '--no-owner', '--no-privileges']);
  // Only psql, or only a later Postgres, understands these lines.
  const unportable = /^(\\(un)?restrict |SET transaction_timeout |-- Dumped (from|by) ).*\n/gm;
  files.set(`${database}.sql`, fs.readFileSync(release.at('dump'), 'utf8').replace(unportable, ''));
}

/** Git keeps no modes and no empty folders, and a link to nowhere upsets tools, so a list has those. */
function keepFolder() {
  const boot = fs.readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
  const afterReboot = (text) => text.replaceAll(boot, EARLIER_BOOT);
  const entries = [];
  for (const path of fs.readdirSync(release.folder.path, { recursive: true }).sort()) {
    if (NOT_KEPT.test(path)) continue;
    const source = release.folder.at(path);
    const stat = fs.lstatSync(source);
    const mode = (stat.mode & 0o777).toString(8);
    if (stat.isSymbolicLink()) entries.push({ path, link: afterReboot(fs.readlinkSync(source)) });
    else if (stat.isDirectory()) entries.push({ path, mode, folder: true });
    else if (stat.isFile()) {
      entries.push({ path, mode });
      files.set(`folder/${path}`, Buffer.from(afterReboot(fs.readFileSync(source, 'latin1')), 'latin1'));
    }
  }
  files.set('folder.json', jsonByLine(entries));
}

function jsonByLine(items) {
  return `[\n${items.map((item) => JSON.stringify(item)).join(',\n')}\n]\n`;
}

try {
  await pruneOneJob();
  await release.spawn(['up', '--detach'], { env: SETTINGS }).output();
  const history = new History(release);
  await history.write();
  await checkEveryTypeOccurs();
  const { head, autoscalerHead, ...answers } = await recordAnswers();
  await goDown(history);
  await keepDatabase('gcs', head);
  await keepDatabase('autoscaler', autoscalerHead);
  keepFolder();
  for (const [kind, items] of Object.entries(answers)) files.set(`answers/${kind}.json`, jsonByLine(items));
  files.set(
    'expected.json',
    `${JSON.stringify({ head, autoscalerHead, ...history.expected }, undefined, 2)}\n`,
  );
} catch (error) {
  console.error(release.logs());
  throw error;
} finally {
  await release.close();
}

for (const [path, content] of files)
  for (const local of [checkout, REPOSITORY, `${homedir()}/`])
    assert(!content.includes(local), `${path} names ${local}`);
for (const [path, content] of files) {
  fs.mkdirSync(join(fixture, path, '..'), { recursive: true });
  fs.writeFileSync(join(fixture, path), content);
}
console.log(`wrote ${fixture}`);
