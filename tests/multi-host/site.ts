import { chmodSync, cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { dirname } from 'node:path';
import { parseEnv } from 'node:util';
import { MARK, markOf } from '#local-cluster';
import { findNats, findPostgres, findPostgresClient, newSecret, postgresProgram, Server } from '#servers';
import { postgresTemplate, REPOSITORY, Sandbox, type CommandOptions, type RunningCommand } from '#testing';
import { Page } from '../manual/page.js';
import { isRoot, Network } from './network.js';

export const ADDRESSES = {
  control: '192.0.2.10',
  postgres: '192.0.2.20',
  'nats-1': '192.0.2.21',
  'nats-2': '192.0.2.22',
  'nats-3': '192.0.2.23',
  'gpu-1': '192.0.2.31',
  'gpu-2': '192.0.2.32',
  laptop: '192.0.2.40',
};
export const TASK_USER = isRoot ? 'nobody' : userInfo().username;

/** A piece of each block of the page's commands that is run here. */
export const COMMANDS = {
  certificates: 'make-certificate.sh',
  databases: 'databases.sql',
  natsAccounts: 'berth nats-config',
  login: 'berth login',
  workerToken: '--role worker',
};

const PAGE = new Page('docs/operating.md');
const read = (path: string): string => readFileSync(REPOSITORY + path, 'utf8');

/** The example of docs/operating.md, made from the files and commands that the page shows, and the systemd units. */
export class Site extends Sandbox {
  private readonly network = new Network();
  private readonly secrets = new Map<string, string>();
  private postgres: Server | undefined;

  async build(): Promise<void> {
    // Tasks must be able to reach their worker's folder.
    chmodSync(this.dir, 0o711);
    this.folder.create();
    await this.network.connect(ADDRESSES);
    await this.runShown('certificates');
    for (const host of ['control', 'nats-1', 'nats-2', 'nats-3'])
      cpSync(this.at(host), this.pathOn(host, host === 'control' ? '/etc/berth' : '/etc/nats'), {
        recursive: true,
      });
  }

  /** Runs a block of the page on the laptop, in the folder that has the certificates. */
  runShown(name: keyof typeof COMMANDS, options: CommandOptions = {}): Promise<string> {
    const block = PAGE.blocks.find(
      ({ language, text }) => language === 'sh' && text.includes(COMMANDS[name]),
    );
    if (!block) throw new Error(`the page has no commands with "${COMMANDS[name]}"`);
    const script = this.withSecrets(block.text).replace(/^deploy=.*/m, '');
    const env = { deploy: `${REPOSITORY}deploy`, BERTH_DIR: undefined, ...options.env };
    return this.run('laptop', ['sh', '-ec', script], { ...options, env }).output();
  }

  /** What stands for `<word>`. */
  secret(word: string): string {
    const secret = this.secrets.get(word) ?? newSecret();
    this.secrets.set(word, secret);
    return secret;
  }

  /** Moves the paths in a text into the host's own folder. */
  pathOn(host: string, text: string): string {
    return text.replace(/\/(etc|var\/lib)\//g, (top) => this.at('hosts', host) + top);
  }

  write(host: string, path: string, text: string): void {
    mkdirSync(dirname(this.pathOn(host, path)), { recursive: true });
    writeFileSync(this.pathOn(host, path), text, { mode: 0o600 });
  }

  run(host: string, argv: string[], options: CommandOptions = {}): RunningCommand {
    const [program, ...args] = this.network.on(host);
    const env = { PATH: `${REPOSITORY}bin:${process.env.PATH}`, [MARK]: markOf(this.folder), ...options.env };
    return this.spawn([...args, ...argv], { ...options, program, env });
  }

  /** Runs a unit's command with its environment files, as systemd would. */
  startUnit(host: string, unit: string, overrides: Record<string, string> = {}): RunningCommand {
    const [, instance = ''] = unit.split('@');
    const text = read(`deploy/systemd/${unit.replace(/@.*/, '@')}.service`)
      .replaceAll('%i', instance)
      .replaceAll('%H', host)
      .replace('berth-task', TASK_USER);
    const files = [...text.matchAll(/^EnvironmentFile=-?(.*)/gm)].map(([, path = '']) =>
      this.shown(host, path),
    );
    const env: NodeJS.Dict<string> = { ...parseEnv(files.join('\n')), ...overrides };
    const command = this.pathOn(host, /^ExecStart=(.*)/m.exec(text)?.[1] ?? '');
    const words = command.replace(/\$\{?(\w+)\}?/g, (_, name: string) => env[name] ?? '');
    return this.run(host, words.trim().split(/ +/), { env });
  }

  async startNats(hosts: string[]): Promise<void> {
    await this.runShown('natsAccounts');
    const accounts = readFileSync(this.at('accounts.conf'), 'utf8');
    const { command } = await findNats();
    for (const host of hosts) {
      const file = '/etc/nats/server.conf';
      this.write(host, file, this.shown(host, file).replace('server_name: nats-1', `server_name: ${host}`));
      this.write(host, '/etc/nats/accounts.conf', accounts);
      this.run(host, [command, '--config', this.pathOn(host, file)]);
    }
  }

  /** It refuses connections in the clear. */
  async startPostgres(): Promise<void> {
    const file = (name: string): string => this.at('postgres', `${name}.pem`);
    const { account, command, args, ...program } = postgresProgram(await findPostgres(), {
      folder: this.folder.at('postgres'),
      host: ADDRESSES.postgres,
      port: 5432,
      password: this.secret('postgres-password'),
      tls: { cert: file('cert'), key: file('key'), ca: file('ca') },
      template: await postgresTemplate(),
    });
    const [enter, ...how] = this.network.on('postgres', account);
    this.postgres = new Server(
      { ...program, command: enter, args: [...how, command, ...args] },
      this.at('postgres.log'),
    );
    await this.postgres.start();
    await this.createDatabases();
  }

  /** The test's server has the two databases already, and an administrator of another name. */
  private async createDatabases(): Promise<void> {
    const major = Number(readFileSync(this.folder.at('postgres', 'PG_VERSION'), 'utf8'));
    const psql = await findPostgresClient('psql', major);
    const PGPASSWORD = this.secret('postgres-password');
    const env = { ...psql.env, PGPASSWORD, PATH: `${dirname(psql.command)}:${process.env.PATH}` };
    const input = `DROP DATABASE gcs; DROP DATABASE autoscaler; CREATE ROLE postgres SUPERUSER LOGIN PASSWORD '${PGPASSWORD}'`;
    await this.run('laptop', ['psql', '-h', ADDRESSES.postgres, 'postgres', 'berth'], {
      env,
      input,
    }).output();
    await this.runShown('databases', { env });
  }

  override async close(): Promise<void> {
    await this.postgres?.stop();
    await super.close();
    this.network.close();
  }

  /** The file that the page shows under this path. */
  private shown(host: string, path: string): string {
    return this.withSecrets(this.pathOn(host, PAGE.shown(path) ?? ''));
  }

  private withSecrets(text: string): string {
    return text.replace(/<([\w-]+)>/g, (_, word: string) => this.secret(word));
  }
}
