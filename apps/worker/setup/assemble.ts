import { homedir, hostname } from 'node:os';
import { join, resolve } from 'node:path';
import { BerthError, name, parse } from '#contracts';
import type { Host } from '#runtime';
import { Worker, type WorkerPorts } from '../core/index.js';
import { TaskUsers } from '../machine/accounts/task-users.js';
import { bootClock } from '../machine/boot-clock.js';
import { ByteLink } from '../machine/byte-link.js';
import { Containers } from '../machine/container/containers.js';
import { TaskEnvironment } from '../machine/environment.js';
import { FileJournal } from '../machine/file-journal.js';
import { claimFolder } from '../machine/folder.js';
import type { TaskGpus } from '../machine/gpus/task-gpus.js';
import { HealthCommand } from '../machine/health-command.js';
import { ImageStore } from '../machine/images/image-store.js';
import { KeeperFolder } from '../machine/keeper/keeper-folder.js';
import { KeeperPool } from '../machine/keeper/pool.js';
import { canEnter } from '../machine/permissions.js';
import { RealMachine } from '../machine/real-machine.js';
import { recover } from '../machine/recovery.js';
import { Sandboxes } from '../machine/sandbox/sandboxes.js';
import { TemporaryFolders } from '../machine/sandbox/temporary-folders.js';
import { Secrets } from '../machine/secrets.js';
import { Spool } from '../machine/spool.js';
import { GpuSampler } from '../machine/usage/gpu-sampler.js';
import { webSocketDialer } from '../machine/web-socket.js';
import { Workdirs } from '../machine/workdirs.js';
import { addressTowards, callbackEnvOf, gatewayUrls, readAuthority, readToken } from './access.js';
import { readSlices } from './devices-file.js';
import { findProgram } from './find-program.js';
import { taskGpusOf } from './gpu-access.js';
import { imageOfferOf } from './image-offer.js';
import { NvidiaSmi } from './nvidia-smi.js';
import { offerOf } from './offer.js';
import type { WorkerOptions } from './options.js';
import { attemptCgroups, enforcementOf, ownCgroup, unreservedMemory } from './own-cgroup.js';

function findPerl(): string {
  const perl = findProgram('perl', '/usr/bin');
  if (!perl)
    throw new BerthError('no-perl', 'a worker needs perl, which is not on PATH; install perl-base or perl');
  return perl;
}

/** A worker on this machine. Every option is checked before the folder or a cgroup is touched. */
export async function assemble(
  host: Host,
  options: WorkerOptions,
): Promise<{ worker: Worker; gpus: TaskGpus; close(): Promise<void> }> {
  const { log } = host;
  const perl = findPerl();
  const node = options.name ?? parse(name, hostname());
  const urls = gatewayUrls(options.join, options.allowPlaintext);
  const dir =
    options.dir ??
    join(process.getuid?.() === 0 ? '/var/lib/berth-worker' : join(homedir(), '.berth-worker'), node);
  const homes = resolve(options.homes ?? join(dir, 'homes'));
  const users = await TaskUsers.resolve({ ...options, perl, homes });
  const token = readToken(options.tokenFile, users.named);
  const ca = options.caFile === undefined ? undefined : readAuthority(options.caFile);
  const sockets = webSocketDialer(ca);
  const link = new ByteLink(host, { urls, token, ca });
  const declared = await readSlices(options.devices, node);

  const folder = claimFolder(dir, perl, options.machineId);
  for (const user of users.named.filter((each) => !canEnter(each, folder.work)))
    log.warn({ dir }, `${user.name} cannot enter the worker's folder, so jobs that ship a workdir may fail`);
  if (users.obstacle !== undefined && !options.allowMixedProjects)
    log.warn({}, `cannot keep projects apart, since ${users.obstacle}; running one project at a time`);
  const uptimeMs = bootClock(perl);
  const journal = new FileJournal(host, folder, uptimeMs);
  const keeperFolder = new KeeperFolder({ perl, folder, unheardMs: options.unheardTimeout }, log);
  const survivors = await recover({ host, folder, journal, keepers: keeperFolder });
  const journaled = journal.entries().map(({ attempt }) => attempt);
  const keeperPids = [...survivors.values()].map(({ identity }) => identity.pid);

  const [bwrap, skopeo, umoci] = ['bwrap', 'skopeo', 'umoci'].map((program) => findProgram(program));
  const containers = new Containers({
    ...{ perl, bwrap, mountFolders: options.allowMount },
    ...{ imageCache: folder.images, layersFolder: folder.layers, journaled, log },
  });
  const containerOffer = containers.offer(users.named[0]);

  const cgroup = ownCgroup(options);
  const cgroups = attemptCgroups(cgroup, options, perl, log);
  const unreserved = unreservedMemory(cgroup, cgroups);
  const address = options.address ?? (await addressTowards(urls[0] ?? ''));
  const offer = await offerOf(
    options,
    {
      node,
      address,
      cgroup,
      declared,
      keeperPids,
      isolates: users.obstacle === undefined,
      images: imageOfferOf(await containerOffer, { skopeo, umoci }, options, users.named),
    },
    log,
  );

  const keepers = new KeeperPool(keeperFolder);
  const workdirs = new Workdirs({ folder, log, journaled, bytes: link.call, keepMs: options.keepResults });
  const spool = new Spool(folder.spool, journaled);
  const secretsDir = resolve(options.secretsDir ?? join(dir, 'secrets'));
  const secrets = new Secrets(secretsDir, users.named);
  const images = new ImageStore({
    ...{ host, perl, folder, journaled, users, secrets, localFolders: options.allowLocalImages },
    ...{ cacheBytes: options.imageCacheSize, maxImageBytes: options.maxImageSize },
    tools: skopeo && umoci ? { skopeo, umoci } : undefined,
  });
  const environment = new TaskEnvironment({ secrets, passEnv: options.passEnv });
  const temporaries = new TemporaryFolders(`${node} ${folder.path}`, journaled, log);
  const sandboxes = users.hasSandboxes
    ? new Sandboxes({
        users,
        hidden: [folder.work, folder.layers, folder.images, homes, secretsDir],
        passwdFolder: folder.passwd,
      })
    : undefined;
  // With a tool of its own, so that a slow sample never makes a check of the cards miss its turn.
  const gpuSampler = new GpuSampler(host.clock, new NvidiaSmi(log));
  const gpus = taskGpusOf(options, folder, log);
  const machine = new RealMachine({
    ...{ host, link, lock: folder.lock, uptimeMs, orphanMs: options.orphanTimeout, survivors },
    ...{ journal, cgroup, cgroups, unreserved, gpuSampler, gpus, keepers, spool, workdirs },
    ...{ environment, users, temporaries, sandboxes, containers, images },
  });
  const { healthCommand: line, healthInterval: intervalMs, healthTimeout: timeoutMs } = options;
  const health = line === undefined ? undefined : new HealthCommand({ line, intervalMs, timeoutMs });

  const { slices = [], ...offered } = offer;
  const devices = slices.reduce((sum, { spec }) => sum + (spec.devices?.length ?? 0), 0);
  log.info(
    { node, dir, ...offered, devices, ...enforcementOf(cgroups, options, log), recovered: journaled.length },
    'starting',
  );
  const settings = { node, token, urls, offer, lock: folder.lock, callbackEnv: callbackEnvOf(urls, ca) };
  const dial: WorkerPorts['dial'] = (url, listener) => {
    link.prefer(url);
    return sockets.dial(url, listener);
  };
  return {
    worker: new Worker({ host, settings, dial, journal, machine, bytes: link.call, health }),
    gpus,
    async close() {
      health?.kill();
      journal.close();
      await Promise.all([
        keepers.close(),
        workdirs.close(),
        temporaries.close(),
        containers.close(),
        images.close(),
        sockets.closed(),
      ]);
    },
  };
}
