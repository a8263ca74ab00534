import type { BerthClient } from '#client';

/** Uploads a folder, and gives the digest that a job names it by. */
export async function shipFolder(client: BerthClient, folder: string): Promise<string> {
  const { packFolder } = await import('./pack.js');
  return client.uploadWorkdir(await packFolder(folder));
}
