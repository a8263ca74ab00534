import fs from 'node:fs';
import { join } from 'node:path';
import type { ClusterRecord } from '#local-cluster';
import { freePort, LOOPBACK, startPostgres } from '#servers';
import { Backups, postgresTemplate, REPOSITORY, type Sandbox } from '#testing';

const FIXTURES = join(REPOSITORY, 'tests/fixtures');

interface Entry {
  path: string;
  mode: string;
  folder?: true;
  link?: string;
}

/** What one release stored, and what it answered. */
export class Fixture {
  static all(): Fixture[] {
    const folders = fs.readdirSync(FIXTURES, { withFileTypes: true }).filter((entry) => entry.isDirectory());
    return folders.map(({ name }) => new Fixture(name));
  }

  private constructor(readonly version: string) {}

  json<T>(path: string): T {
    return JSON.parse(this.text(path)) as T;
  }

  /**
   * Makes the sandbox's folder what the release left. Gives a function that turns the release's addresses into the
   * present ones: two copies on one machine must not share ports, since they share credentials.
   */
  async restore({ folder }: Sandbox): Promise<<T>(value: T) => T> {
    fs.mkdirSync(folder.path, { mode: 0o700 });
    for (const entry of this.json<Entry[]>('folder.json')) {
      const [path, mode] = [folder.at(entry.path), Number.parseInt(entry.mode, 8)];
      if (entry.link) fs.symlinkSync(entry.link, path);
      else if (entry.folder) fs.mkdirSync(path, { mode });
      else fs.writeFileSync(path, fs.readFileSync(this.at('folder', entry.path)), { mode });
    }

    const record = this.json<ClusterRecord>('folder/cluster.json');
    const moved = new Map<number, number>();
    for (const port of Object.values(record.ports)) moved.set(port, await freePort());
    const address = new RegExp(`(?<=${LOOPBACK}:)\\d+`, 'g');
    const relocate = <T>(value: T): T =>
      JSON.parse(JSON.stringify(value).replace(address, (port) => String(moved.get(Number(port))))) as T;
    const ports = Object.fromEntries(
      Object.entries(record.ports).map(([name, port]) => [name, moved.get(port)]),
    );
    fs.writeFileSync(folder.at('cluster.json'), JSON.stringify({ ...relocate(record), ports }));

    const postgres = await startPostgres(folder.path, {
      password: record.postgresPassword,
      template: await postgresTemplate(),
    });
    try {
      const backups = new Backups({ folder, databaseUrl: () => postgres.url() });
      for (const database of ['gcs', 'autoscaler']) await backups.sql(database, this.text(`${database}.sql`));
      // A reply is promised for a day only, and the upgrade is to fall within it.
      await backups.sql('gcs', `UPDATE replies SET at_ms = ${Date.now()}`);
    } finally {
      await postgres.stop();
    }
    return relocate;
  }

  private text(path: string): string {
    return fs.readFileSync(this.at(path), 'utf8');
  }

  private at(...names: string[]): string {
    return join(FIXTURES, this.version, ...names);
  }
}
