// What a release is made to do before its files are kept. Whoever adds a stored format or an event adds to it.
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { buildImage, REPOSITORY, until, writeLayout } from '#testing';

const GPU_WORKER = [
  '--cpu',
  '6',
  '--memory',
  '1Gi',
  '--gpus',
  '2',
  '--gpu-model',
  'A100',
  '--gpu-memory',
  '40Gi',
];
const EVERY_BYTE = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
const PRINT_EVERY_BYTE = `perl -e 'print map chr, 0 .. 255'`;
const OVERRUN = `perl -e 'vec($x, ${24 * 2 ** 20}, 8) = 1; sleep 600'`;
const SHIPPED_OUTPUT = 'shipped\nnested\n';

const on = (...nodes) => `berth.dev/node in (${nodes.join()})`;
const firstAttempt = (line) => `if [ $BERTH_ATTEMPT = 1 ]; then ${line}; fi`;
const STAY = firstAttempt('exec sleep 600');

/** Each method is one part of the history. `expected` gathers what the tests need to know of it. */
export class History {
  expected = {
    workers: { 'gpu-1': GPU_WORKER },
    tokens: [],
    repeats: [],
    drained: [],
    groups: [],
    outcomes: [],
  };

  constructor(release) {
    this.release = release;
    this.client = release.client;
  }

  async write() {
    await this.tokens();
    await this.objects();
    await this.instances();
    await this.endedJobs();
    await this.storedBytes();
    await this.inImage();
    await this.changedSweep();
    await this.brokenNode();
    await this.lostAttempt();
    await this.pausedGang();
    await this.removedGroups();
    await this.sharing();
    await this.runningJobs();
    await this.requeuedTasks();
    await this.waitingWork();
  }

  submit(name, node, shell, fields) {
    return this.client.submit({ name, selector: on(node), shell, cwd: '/', ...fields });
  }

  /** Returns once the job's first output is stored, and the ledger has its start. */
  async start(name, node, shell, fields) {
    const job = await this.submit(name, node, `echo started; ${shell}`, fields);
    await this.release.event('attempt.started', { job });
    await until(async () => (await this.client.query('job.logs', { job })).chunks.length > 0);
    return job;
  }

  ship(name, node, shell) {
    const flags = ['--name', name, '--selector', on(node), '--workdir', 'shipped', '--shell', shell];
    return this.release.output('run', '--detach', ...flags);
  }

  /** How an unfinished job is to end. `stdout` is that of all its attempts, in the order of its tasks. */
  expectEnd(name, job, detail, stdout, stderr = '') {
    const [out, err] = [stdout, stderr].map((bytes) => Buffer.from(bytes).toString('base64'));
    this.expected.outcomes.push({ name, job, detail, output: { stdout: out, stderr: err } });
  }

  async tokens() {
    const { release, client, expected } = this;
    for (const grant of [
      { name: 'alice', role: 'submitter', projects: ['vision'], account: 'alice' },
      { name: 'vision-ci', role: 'submitter', projects: ['vision'] },
      { name: 'auditor', role: 'reader', projects: ['vision', 'default'] },
    ]) {
      const { secret } = await client.createToken(grant);
      expected.tokens.push({ secret, whoami: await release.clientOf(secret).query('whoami', {}) });
    }
    expected.revokedToken = (await client.createToken({ name: 'former', role: 'administrator' })).secret;
    await client.command('token.bind', { token: 'former', account: 'former' });
    await client.wait(
      await release.clientOf(expected.revokedToken).submit({ name: 'bound', shell: 'true', cwd: '/' }),
    );
    await client.command('token.unbind', { token: 'former' });
    await client.command('token.revoke', { token: 'former' });

    const { secret } = await client.createToken({ name: 'gpu-1', role: 'worker', node: 'gpu-1' });
    writeFileSync(release.folder.at('tokens', 'gpu-1'), secret, { mode: 0o600 });
    release.startWorker('gpu-1', GPU_WORKER);
    await release.event('node.registered', { node: 'gpu-1' });
  }

  async objects() {
    await this.release.output('apply', '-f', `${REPOSITORY}examples/devices/cluster.yaml`);
    const applied = await this.release.json('apply', '-f', `${REPOSITORY}examples/devices/job.yaml`);
    await this.client.wait(applied.at(-1).name);
  }

  /** One instance never joins, one is kept and then ended when idle, and one stays. */
  async instances() {
    const { release, client } = this;
    const resources = { cpu: 1, memory: '256Mi' };
    const applyType = (name, fields) =>
      client.command('apply', {
        objects: [{ kind: 'NodeType', name, provider: 'local', resources, max: 1, ...fields }],
      });

    await applyType('hasty', { min: 1, joinTimeout: '1ms' });
    await release.event('instance.failed', { nodeType: 'hasty' });
    await client.command('delete', { kind: 'NodeType', name: 'hasty' });
    await release.event('instance.terminated', { nodeType: 'hasty' });

    await applyType('burst', { labels: { pool: 'burst' }, price: 0.25, spot: true, idleTimeout: '1s' });
    const job = await this.start('burst', '', release.gate('burst'), { selector: 'pool=burst' });
    const { instance } = (await release.event('instance.running', { nodeType: 'burst' })).data;
    await client.command('node.drain', { node: instance, reason: 'preemption', deadline: '1h' });
    await release.event('instance.draining', { instance });
    await client.command('node.undrain', { node: instance });
    await release.event('instance.kept', { instance });
    release.open('burst');
    await client.wait(job);
    await release.event('instance.terminated', { instance });

    await applyType('steady', { min: 1, price: 1.5 });
    this.expected.instance = (await release.event('instance.running', { nodeType: 'steady' })).data.instance;
  }

  async endedJobs() {
    const { release, client, expected } = this;
    mkdirSync(release.at('shipped/data'), { recursive: true });
    writeFileSync(release.at('shipped/run.sh'), '#!/bin/sh\necho shipped\ncat link\n', { mode: 0o755 });
    writeFileSync(release.at('shipped/data/nested.txt'), 'nested\n');
    symlinkSync('data/nested.txt', release.at('shipped/link'));

    const cancelled = await this.start('cancelled', 'local-1', 'exec sleep 600');
    await client.command('job.cancel', { job: cancelled });
    const jobs = [
      cancelled,
      await this.submit('bytes', 'local-1', `${PRINT_EVERY_BYTE}; printf 'é\\377\\0 no newline' >&2`),
      await this.submit('retried', 'local-2', 'echo try $BERTH_ATTEMPT >&2; exit 3', { retries: 1 }),
      await this.submit('late', 'local-2', 'exec sleep 600', { timeout: '200ms' }),
      await this.submit('missing', 'local-2,local-3', undefined, { command: ['/no/such/program'], array: 3 }),
      await this.submit('too large', 'local-3', OVERRUN, { memory: '8Mi', maxMemory: '16Mi' }),
      await this.submit('quarters', 'gpu-1', 'echo $BERTH_TASK_INDEX $WORD', {
        array: 2,
        gpu: 0.25,
        gpuModel: ['A100'],
        env: { WORD: 'naïve ✓' },
        priority: 5,
      }),
      await this.ship('shipped', 'local-1', './run.sh'),
    ];

    const [{ secret: token }] = expected.tokens;
    const input = { name: 'keyed', command: ['echo', 'once'], selector: on('local-1'), cwd: '/' };
    const result = await release.clientOf(token).command('job.submit', input, { key: 'nightly-1' });
    expected.repeats.push({ token, command: 'job.submit', input, key: 'nightly-1', result });
    for (const job of [...jobs, result.job]) await client.wait(job);
  }

  /** Output in blobs, results that take a while to store, and a tunnel. */
  async storedBytes() {
    const { release, client } = this;
    const line = `seq 100000; echo made > result; ${release.gate('reached')}`;
    const job = await this.ship('with results', 'local-1', `${line}; seq 300000 > large`);
    await release.event('attempt.started', { job });
    await release.output('exec', job, '--', 'true');
    release.open('reached');
    await client.wait(job);
    await release.event('attempt.released', { job });
  }

  /** It has so many files that its pull is worth an event. */
  async inImage() {
    const files = Object.fromEntries(Array.from({ length: 10_000 }, (_, name) => [name, '']));
    const image = writeLayout(this.release.at('image'), await buildImage({ layers: [files] }));
    await this.client.wait(
      await this.submit('in an image', 'local-1', 'true', { image, mounts: ['/etc:/node:ro'] }),
    );
  }

  /** A sweep that is changed in every way, with a job after it, and then the retry of both. */
  async changedSweep() {
    const { release, client } = this;
    const line = `${release.gate('changed')}; echo {word}`;
    const job = await this.start('changed', 'local-2', line, { grid: { word: ['a', 'b'] }, maxRunning: 1 });
    const next = await this.submit('after each', 'local-2', 'true', { array: 2, afterEach: job });
    await client.command('job.hold', { job });
    await client.command('job.update', { job, timeout: '1h', cpu: 0.5 });
    await client.command('job.signal', { job, signal: 'CONT' });
    await client.command('job.requeue', { job });
    await client.command('job.cancel', { job, tasks: 1, note: 'not now' });
    await client.command('job.release', { job });
    release.open('changed');
    await client.wait(next);
    const { downstream } = await client.command('job.retry', { job });
    await client.waitForAll(downstream);
  }

  /** One node lacks a secret, and is closed to the owner of the jobs that need it. */
  async brokenNode() {
    const { release, client, expected } = this;
    const secrets = release.folder.at('workers/local-2/secrets/vision');
    mkdirSync(secrets, { recursive: true });
    writeFileSync(`${secrets}/KEY`, 'value');
    const owner = release.clientOf(expected.tokens[0].secret);
    const spec = { shell: 'sleep 1', secrets: ['KEY'], cpu: 4, cwd: '/', selector: on('local-2', 'local-3') };
    for (const job of await Promise.all(Array.from({ length: 6 }, () => owner.submit(spec))))
      await client.wait(job);
    await release.event('node.probation', { node: 'local-3' });
    await client.command('node.undrain', { node: 'local-3' });
  }

  async lostAttempt() {
    const { release } = this;
    const job = await this.start('found', 'gpu-1', release.gate('found'), { lease: '1h' });
    await release.kill('gpu-1');
    await release.event('attempt.lost', { job });
    release.startWorker('gpu-1', GPU_WORKER);
    await release.event('attempt.found', { job });
    release.open('found');
    await this.client.wait(job);
  }

  async pausedGang() {
    const { release } = this;
    release.signal('local-2', 'SIGSTOP');
    const gang = { gang: 2, strategy: 'STRICT_SPREAD', selector: on('local-1', 'local-2') };
    const job = await this.submit('gang', '', 'echo rank $BERTH_RANK', gang);
    await release.event('node.paused', { node: 'local-2' });
    release.signal('local-2', 'SIGCONT');
    await this.client.wait(job);
  }

  /** Each of two groups loses a bundle, and the younger holds what the older needs. */
  async removedGroups() {
    const { release, client } = this;
    const create = async (name, ...selectors) => {
      await client.command('group.create', {
        name,
        bundles: selectors.map((selector) => ({ cpu: 3, selector })),
      });
      await client.waitForGroup(name);
    };
    await client.command('node.drain', { node: 'local-2' });
    await create('older', on('local-1'), on('local-2', 'gpu-1'));
    await client.command('node.undrain', { node: 'local-2' });
    await create('younger', on('local-2'), on('gpu-1'));
    await client.command('node.drain', { node: 'gpu-1' });
    await release.event('group.yielded', { group: 'younger' });
    await client.command('group.remove', { group: 'younger' });
    await client.command('node.undrain', { node: 'gpu-1' });

    const job = await this.start('evicted', 'local-1', 'exec sleep 600', { group: 'older' });
    await client.command('group.remove', { group: 'older' });
    await client.wait(job);
  }

  /** A guarantee is reclaimed from a group, given up, and claimed again. A tree of projects stays. */
  async sharing() {
    const { release, client } = this;
    const projects = [
      { name: 'lab', limit: { cpu: 100, gpuModels: { A100: 2 } }, maxPriority: 10, urgentPriority: 10 },
      { name: 'vision', parent: 'lab', weight: 2, ownerLimit: { memory: '1Gi' }, defaultTimeout: '1h' },
      { name: 'owed', parent: 'lab', guarantee: { cpu: 4 } },
    ];
    await client.command('apply', { objects: projects.map((project) => ({ kind: 'Project', ...project })) });
    await client.command('group.create', {
      name: 'borrowed',
      bundles: [{ cpu: 4, selector: on('local-1') }],
    });
    const stubborn = { group: 'borrowed', grace: '1h', shell: `trap '' TERM; echo started; exec sleep 600` };
    const victim = await this.start('victim', 'local-1', '', stubborn);
    const job = await this.submit('owed', 'local-1', 'true', { project: 'owed', cpu: 4, preemptible: true });
    await release.event('attempt.preempted', { job: victim });
    await client.command('job.hold', { job });
    await release.event('preemption.dropped', { job });
    await client.command('group.remove', { group: 'borrowed' });
    await client.command('job.release', { job });
    await client.command('job.cancel', { job: victim, force: true });
    await client.waitForAll([victim, job]);
    await client.command('delete', { kind: 'Project', name: 'owed' });

    // It is called off, or it would have begun by the time that the fixture is opened.
    await client.command('node.drain', { node: 'local-1', atMs: Date.now() + 3_600_000 });
    await client.command('node.undrain', { node: 'local-1' });
  }

  async runningJobs() {
    const { release, client } = this;
    const lastWords = (name) => `${release.gate(name)}; ${PRINT_EVERY_BYTE}; echo ${name} >&2`;
    const printed = Buffer.concat([Buffer.from('started\n'), EVERY_BYTE]);
    const once = { cpu: 0.5, atMostOnce: true };

    const unreported = await this.start('unreported', 'local-1', `${lastWords('unreported')}; exit 7`, once);
    const failed = { state: 'FAILED', failure: { exitCode: 7 } };
    this.expectEnd('a result in the journal', unreported, failed, printed, 'unreported\n');

    const orphan = await this.start('orphan', 'local-1', lastWords('orphan'), once);
    this.orphanAttempt = (await release.event('attempt.started', { job: orphan })).data.attempt;
    this.expectEnd('a result that its keeper left', orphan, { state: 'SUCCEEDED' }, printed, 'orphan\n');

    const interrupted = await this.ship('interrupted', 'local-1', `./run.sh; ${STAY}; echo again`);
    await until(async () => (await release.output('logs', interrupted)) === SHIPPED_OUTPUT.trim());
    await release.event('attempt.started', { job: interrupted });
    const twice = `${SHIPPED_OUTPUT}${SHIPPED_OUTPUT}again\n`;
    this.expectEnd('a task that was running', interrupted, { state: 'SUCCEEDED' }, twice);

    const stubborn = { cpu: 0.5, grace: '1h', shell: `trap '' TERM; echo started; exec sleep 600` };
    const stopping = await this.start('stopping', 'local-1', '', stubborn);
    await client.command('job.cancel', { job: stopping });
    await until(() => this.journal().includes('"stopping"'));
    this.expectEnd('a task that was being cancelled', stopping, { state: 'CANCELLED' }, 'started\n');

    const devices = { gpu: 1, claims: ['fast-link'] };
    await client.command('group.create', { name: 'placed', bundles: [{ cpu: 2, ...devices }] });
    const line = `${STAY}; echo $BERTH_DEVICES | tr , '\\n' | grep -o link-0`;
    const inside = await this.start('inside', 'gpu-1', line, { group: 'placed', ...devices });
    this.expectEnd(
      'a task with devices in a group',
      inside,
      { state: 'SUCCEEDED' },
      'started\nstarted\nlink-0\n',
    );
  }

  /** Their node is drained before they fail, so that they stay in the queue. */
  async requeuedTasks() {
    const { release, client } = this;
    const overrun = `${firstAttempt(`${release.gate('drained')}; exec ${OVERRUN}`)}; echo $BERTH_MEMORY_BYTES`;
    const escalated = await this.start('escalated', 'local-2', overrun, { memory: '16Mi' });
    const byIndex = `case $BERTH_TASK_INDEX in
      1) exit 3;;
      2) ${release.gate('backed-off')};;
      3) ${firstAttempt(`${release.gate('drained')}; exit 4`)};;
      4|5) ${STAY};;
    esac; echo $BERTH_TASK_INDEX`;
    const array = await this.submit('half done', 'local-2', byIndex, { array: 9, retries: 1 });
    await release.event('job.retrying', { job: array });
    release.open('backed-off');
    for (const task of [3, 4, 5]) {
      const { attempt } = (await release.event('attempt.placed', { job: array, task })).data;
      await release.event('attempt.started', { attempt });
    }
    await until(async () => (await client.query('job.get', { job: array })).tasks.failed === 1);

    await this.drain('local-2');
    release.open('drained');
    await release.event('attempt.ended', { job: array, task: 3 });
    // The end of its backoff is an event, which must not come after the answers are recorded.
    await until(
      async () =>
        (await release.events()).filter(({ type, data }) => type === 'job.retrying' && data.job === array)
          .length > 1,
    );
    const { memoryBytes } = (await release.event('attempt.ended', { job: escalated })).data.verdict;
    this.expectEnd(
      'an escalated task',
      escalated,
      { state: 'SUCCEEDED' },
      `started\nstarted\n${memoryBytes}\n`,
    );
    const detail = { state: 'FAILED', tasks: { succeeded: 8, failed: 1 }, failure: { task: 1, exitCode: 3 } };
    this.expectEnd('a half-done array', array, detail, '0\n2\n3\n4\n5\n6\n7\n8\n');
  }

  /** All of it needs a node that is drained. */
  async waitingWork() {
    const { release, client } = this;
    const succeeded = { state: 'SUCCEEDED' };
    const bundles = ['gpu-1', 'local-3'].map((node) => ({ cpu: 1, selector: on(node) }));
    await client.command('group.create', { name: 'rescheduling', bundles, strategy: 'STRICT_SPREAD' });
    await client.waitForGroup('rescheduling');
    await this.drain('local-3', { deadline: '1m' });
    await release.event('group.rescheduling', { group: 'rescheduling' });
    await client.command('group.create', { name: 'waiting', bundles });
    this.expected.groups.push('placed', 'rescheduling', 'waiting');

    const member = await this.submit('member', 'local-3', 'echo $BERTH_NODE', {
      group: 'waiting',
      bundle: 1,
    });
    this.expectEnd('a job in a waiting group', member, succeeded, 'local-3\n');
    const pair = { gang: 2, strategy: 'STRICT_SPREAD', selector: on('local-1', 'local-3') };
    const gang = await this.submit('waiting gang', '', 'echo rank $BERTH_RANK', pair);
    this.expectEnd('a waiting gang', gang, succeeded, 'rank 0\nrank 1\n');
    const { digest } = (await client.bytes('environment.put', {}, { body: Buffer.from('WORD=kept\0') }))
      .result;
    const exported = await this.submit('waiting with an environment', 'local-3', 'echo $WORD', {
      environment: digest,
    });
    this.expectEnd('a waiting job with an environment', exported, succeeded, 'kept\n');
    const piped = await this.submit('waiting with input', 'local-3', 'cat', { stdin: true });
    await client.writeInput(piped, [EVERY_BYTE]);
    this.expectEnd('a waiting job with input', piped, succeeded, EVERY_BYTE);
    const swept = await this.submit('blocked sweep', 'local-3', 'echo {word}', {
      grid: { word: ['a', 'b'] },
      maxRunning: 1,
      after: piped,
    });
    this.expectEnd('a blocked sweep', swept, succeeded, 'a\nb\n');
    const shipped = await this.ship('waiting with a folder', 'local-3', './run.sh');
    this.expectEnd('a waiting job with a shipped folder', shipped, succeeded, SHIPPED_OUTPUT);
  }

  async drain(node, terms) {
    await this.client.command('node.drain', { node, ...terms });
    this.expected.drained.push(node);
  }

  journal() {
    return readFileSync(this.release.folder.at('workers/local-1/state/journal.jsonl'), 'utf8');
  }

  /** With the control plane gone, one task ends under its worker, and another after that is killed too. */
  async endUnheard() {
    const { release } = this;
    release.open('unreported');
    await until(() => this.journal().includes('"exitCode":7'));
    await release.kill('local-1');
    release.open('orphan');
    const result = release.folder.at(
      'workers/local-1/state/spool',
      `${encodeURIComponent(this.orphanAttempt)}.end`,
    );
    await until(() => existsSync(result) && readFileSync(result, 'utf8'));
  }
}
