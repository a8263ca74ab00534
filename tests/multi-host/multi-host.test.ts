import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { newSecret } from '#servers';
import { until, type RunningCommand } from '#testing';
import { isRoot, networkObstacle } from './network.js';
import { ADDRESSES, Site, TASK_USER } from './site.js';

const obstacle = networkObstacle();
if (obstacle) console.warn(`The multi-host test is skipped, for want of network namespaces: ${obstacle}`);

const WORKERS = ['gpu-1', 'gpu-2'];

/** Rank 0 listens where the others are told that it does, and says who called. */
const MEET = String.raw`
  use IO::Socket::INET;
  my $leader = "$ENV{BERTH_LEADER_ADDRESS}:$ENV{BERTH_LEADER_PORT}";
  if ($ENV{BERTH_RANK}) {
    select undef, undef, undef, 0.05 until $socket = IO::Socket::INET->new($leader);
    print $socket "$ENV{BERTH_NODE}\n";
  } else {
    $socket = IO::Socket::INET->new(LocalAddr => $leader, Listen => 1)->accept;
    print join " ", $ENV{BERTH_NODE}, $socket->sockhost, $socket->peerhost, scalar <$socket>;
  }`;

describe.skipIf(obstacle)(
  'the layout of docs/operating.md, in network namespaces and with TLS throughout',
  () => {
    const SECRET = newSecret();
    /** Every process that was started, in that order. */
    const units: RunningCommand[] = [];
    const tokens: Record<string, string> = {};
    let site: Site;

    const berth = (token: string, args: string[], env = {}) => onLaptop(token, ['berth', ...args], env);

    function onLaptop(token: string, argv: string[], env = {}) {
      const remote = {
        BERTH_URL: 'https://192.0.2.10:7400',
        BERTH_TLS_CA: site.at('ca.pem'),
        BERTH_TOKEN: tokens[token],
      };
      return site.run('laptop', argv, { cwd: site.at('project'), env: { ...remote, ...env } });
    }

    async function createToken(name: string, ...flags: string[]) {
      return (tokens[name] = (await berth('admin', ['token', 'create', name, ...flags]).output()).trim());
    }

    const logs = () => units.map(({ stdout, stderr }) => stdout + stderr).join('\n');
    const exportLedger = () => berth('admin', ['audit', 'export']).output();

    function startUnit(host: string, unit: string) {
      const command = site.startUnit(host, unit);
      units.push(command);
      return command;
    }

    async function startServices() {
      const services = ['scheduler', 'worker-gateway', 'autoscaler', 'gcs'].map((name) =>
        startUnit('control', `berth@${name}`),
      );
      await until(
        () => services.every(({ stdout }) => stdout.includes('connected to NATS')),
        'NATS',
        120_000,
      );
    }

    async function startWorkers() {
      for (const host of WORKERS) startUnit(host, 'berth-worker');
      await until(async () => {
        const nodes = JSON.parse(await berth('admin', ['nodes', '--json']).output());
        return nodes.filter(({ state }) => state === 'ALIVE').length === WORKERS.length;
      });
    }

    async function start() {
      await site.build();
      mkdirSync(site.at('project'));
      await Promise.all([
        startServices(),
        site.startPostgres(),
        site.startNats(['nats-1', 'nats-2', 'nats-3']),
      ]);
      tokens.admin = site.secret('admin-token');
      const printed = await site.runShown('login', { input: tokens.admin });
      tokens['vision-ci'] = printed.trim().split('\n').at(-1)!;
      await site.runShown('workerToken');
      tokens['gpu-1'] = readFileSync(site.at('worker.token'), 'utf8').trim();
      await site.output('logout');
      await createToken('gpu-2', '--role=worker', '--node=gpu-2');
      for (const host of WORKERS) {
        site.write(host, '/etc/berth/worker.token', tokens[host]);
        site.write(host, '/etc/berth/ca.pem', readFileSync(site.at('ca.pem'), 'utf8'));
        site.write(host, '/var/lib/berth-worker/secrets/vision/HF_TOKEN', `${SECRET}\n`);
        site.write(host, '/var/lib/berth-worker/secrets/speech/THEIRS', `${SECRET}\n`);
      }
      await startWorkers();
    }

    beforeAll(async () => {
      site = new Site();
      await start().catch((error) => {
        console.error(logs());
        throw error;
      });
    }, 300_000);
    beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(logs())));

    // Whatever the tests did has left no secret in an event or a log.
    afterAll(async () => {
      const written = (await exportLedger().finally(() => site.close())) + logs();
      const passwords = ['nats-password', 'gcs-password', 'autoscaler-password', 'service-token'].map(
        (word) => site.secret(word),
      );
      for (const secret of [SECRET, ...passwords, ...Object.values(tokens)])
        expect(written).not.toContain(secret);
    });

    it('runs a gang whose members reach each other at the advertised address', async () => {
      const gang = ['run', '--gang=2', '--strategy=STRICT_SPREAD', '--cwd=/', '--', 'perl', '-e', MEET];
      const [leader, listened, calledFrom, caller] = (await berth('vision-ci', gang).output())
        .trim()
        .split(' ');
      expect([leader, caller].sort()).toEqual(['gpu-1', 'gpu-2']);
      expect([listened, calledFrom]).toEqual([ADDRESSES[leader], ADDRESSES[caller]]);
    });

    it("runs a batch script's steps in sandboxes on both nodes, through the gateway", async () => {
      await berth('vision-ci', ['slurm', 'install', site.at('slurm')]).output();
      const steps = `scontrol show hostnames | sort; srun sh -c 'echo $SLURMD_NODENAME $(id -un)' | sort`;
      const sbatch = [
        site.at('slurm/sbatch'),
        '--parsable',
        '--wait',
        '-N2',
        '-D/',
        // A file of that name on this machine would show through the sandbox.
        `-o${site.dir}.out`,
        `--wrap=${steps}`,
      ];
      const job = (await onLaptop('vision-ci', sbatch).output()).trim();
      const hosts = WORKERS.map((host) => ADDRESSES[host]);
      const tasks = hosts.map((host) => `${host} ${TASK_USER}${isRoot ? '-vision' : ''}`);
      expect(await berth('vision-ci', ['logs', job]).output()).toBe(`${[...hosts, ...tasks].join('\n')}\n`);
    });

    it("runs a shipped folder under its project's account, with its project's secret", async () => {
      writeFileSync(site.at('project/.gitignore'), '*.ckpt\n');
      writeFileSync(site.at('project/large.ckpt'), '');
      writeFileSync(
        site.at('project/train.sh'),
        'id -un; ls; echo ${#HF_TOKEN} # shipped, and not in the ledger',
      );
      expect(
        await berth('vision-ci', [
          'run',
          '--workdir=.',
          '--secret=HF_TOKEN',
          '--',
          'sh',
          'train.sh',
        ]).output(),
      ).toBe(`${TASK_USER}${isRoot ? '-vision' : ''}\ntrain.sh\n${SECRET.length}\n`);

      const ledger = await exportLedger();
      expect(ledger).toContain('HF_TOKEN');
      expect(ledger).not.toContain('not in the ledger');
    });

    it("gives a task no other project's secret", async () => {
      const { code, stderr } = await berth('vision-ci', ['run', '--cwd=/', '--secret=THEIRS', '--', 'env'])
        .done;
      expect(code).not.toBe(0);
      expect(stderr).toContain('secret THEIRS of project vision is not on this node');
      expect(stderr).not.toContain(SECRET);
    });

    it.runIf(isRoot)("keeps a task from the worker's token and secrets", async () => {
      const files = ['/etc/berth/worker.token', '/var/lib/berth-worker/secrets/speech/THEIRS'];
      const shell = `LC_ALL=C cat ${site.pathOn('$BERTH_NODE', files.join(' '))}`;
      const { stdout, stderr } = await berth('vision-ci', ['run', '--cwd=/', '--shell', shell]).done;
      expect(stdout).toBe('');
      expect(stderr).toMatch(/worker\.token: Permission denied\n.*THEIRS: No such file/);
    });

    it('is not trusted by a CLI that lacks the authority', async () => {
      const { code, stderr } = await berth('vision-ci', ['whoami'], { BERTH_TLS_CA: '' }).done;
      expect([code, stderr]).toEqual([1, expect.stringContaining('no trusted TLS connection')]);
    });

    it('refuses to listen in the clear', async () => {
      const plain = { BERTH_TLS_CERT: '', BERTH_TLS_KEY: '', BERTH_PORT: '7500' };
      const { code, stdout } = await site.startUnit('control', 'berth@scheduler', plain).done;
      expect([code, stdout]).toEqual([2, expect.stringContaining('will not listen on 0.0.0.0 without TLS')]);
    });

    it('stops in order, and starts again', async () => {
      for (const { child, done } of units.toReversed()) {
        child.kill('SIGTERM');
        expect((await done).code).toBe(0);
      }
      await startServices();
      await startWorkers();
    });
  },
);
