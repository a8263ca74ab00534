import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { cacheFolder, findPostgres } from '#servers';

/** A data folder that tests copy in place of running `initdb`. It is made on first use. */
export async function postgresTemplate(): Promise<string> {
  const { command, account } = await findPostgres();
  const key = createHash('sha256').update(`${command} ${account?.uid}`).digest('hex').slice(0, 12);
  return join(cacheFolder(), `postgres-template-${key}`);
}
