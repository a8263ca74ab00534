import type { BerthClient } from '#client';

/** The secret is in the fragment, which a browser sends to no server. It is good for an hour. */
export async function dashboardLink(client: BerthClient): Promise<string> {
  const { secret } = await client.query('session.create', { kind: 'link' });
  return `${client.url}/#sign-in=${secret}`;
}
