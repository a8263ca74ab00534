import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { CreateBucketCommand, S3Client } from '@aws-sdk/client-s3';
import { MARK, markOf } from '#local-cluster';
import {
  condaForge,
  freePort,
  isListening,
  locate,
  LOOPBACK,
  newSecret,
  Server,
  writePrivate,
  type Installation,
  type Program,
} from '#servers';
import { Sandbox } from './sandbox.js';

const BUCKET = 'berth';
/** One process holds these four parts of SeaweedFS, and each listens for HTTP and for gRPC. */
const PARTS = ['master', 'volume', 'filer', 's3'] as const;

type Ports = Record<(typeof PARTS)[number], { http: number; grpc: number }>;

export interface S3Server {
  /** It takes path-style requests, for any region. */
  url: string;
  accessKey: string;
  secretKey: string;
  bucket: string;
  close(): Promise<void>;
}

export function findS3Server(): Promise<Installation> {
  return locate({
    program: 'weed',
    package: 'seaweedfs',
    source: condaForge,
    folders: (root) => [join(root, 'bin')],
    versionArgs: ['version'],
    accepts: (version) => Number(/^version \S+ (\d+\.\d+)/.exec(version)?.[1]) >= 4.18,
    need: 'SeaweedFS 4.18 or later, with `weed` on PATH,',
    advice: 'micromamba install --channel conda-forge seaweedfs',
  });
}

/** For `skipIf`. It says why there is none; where `CI` is set, that is an error. */
export async function hasS3Server(): Promise<boolean> {
  try {
    await findS3Server();
    return true;
  } catch (error) {
    if (process.env.CI) throw error;
    console.warn(`The tests on S3 are skipped: ${(error as Error).message}`);
    return false;
  }
}

function seaweedProgram(weed: Installation, box: Sandbox, ports: Ports): Program {
  const settings = Object.entries({
    dir: box.folder.path,
    ip: LOOPBACK,
    'ip.bind': LOOPBACK,
    'master.peers': 'none',
    'master.telemetry': false,
    'volume.max': 100,
    'volume.minFreeSpace': 0,
    filer: true,
    'filer.localSocket': box.at('filer.sock'),
    s3: true,
    's3.config': box.at('s3.json'),
    's3.iam': false,
    's3.localSocket': box.at('s3.sock'),
    's3.port.iceberg': 0,
  }).map(([name, value]) => `-${name}=${value}`);
  const listeners = PARTS.flatMap((part) => [
    `-${part}.port=${ports[part].http}`,
    `-${part}.port.grpc=${ports[part].grpc}`,
  ]);
  return {
    command: weed.command,
    name: 'seaweedfs',
    args: ['-logtostderr', 'server', ...settings, ...listeners],
    // By this mark the sandbox ends it, even after the test's process was killed.
    env: { ...weed.env, [MARK]: markOf(box.folder) },
    stopSignal: 'SIGKILL',
    isReady: () => isListening(ports.s3.http),
  };
}

async function createBucket({ url, accessKey, secretKey, bucket }: S3Server): Promise<void> {
  const credentials = { accessKeyId: accessKey, secretAccessKey: secretKey };
  const client = new S3Client({ endpoint: url, region: 'us-east-1', forcePathStyle: true, credentials });
  await client.send(new CreateBucketCommand({ Bucket: bucket })).finally(() => client.destroy());
}

/** A private SeaweedFS on free loopback ports, with an empty bucket that only these credentials open. */
export async function startS3Server(): Promise<S3Server> {
  const weed = await findS3Server();
  const free = async (): Promise<Ports['s3']> => ({ http: await freePort(), grpc: await freePort() });
  const ports = { master: await free(), volume: await free(), filer: await free(), s3: await free() };
  const keys = { accessKey: newSecret(), secretKey: newSecret() };
  const box = new Sandbox();
  box.folder.create();
  writePrivate(
    box.at('s3.json'),
    JSON.stringify({ identities: [{ name: 'berth', credentials: [keys], actions: ['Admin'] }] }),
  );
  const server = new Server(seaweedProgram(weed, box, ports), box.at('seaweedfs.log'));
  const s3: S3Server = {
    ...keys,
    url: `http://${LOOPBACK}:${ports.s3.http}`,
    bucket: BUCKET,
    async close() {
      await server.stop();
      await box.close();
      // No flag moves these.
      for (const part of PARTS)
        rmSync(`/tmp/seaweedfs-${part}-grpc-${ports[part].grpc}.sock`, { force: true });
    },
  };
  try {
    await server.start();
    await createBucket(s3);
    return s3;
  } catch (error) {
    await s3.close();
    throw error;
  }
}
