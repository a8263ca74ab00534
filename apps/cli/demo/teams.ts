import { isDeepStrictEqual } from 'node:util';
import type { BerthClient } from '#client';
import type { Grant, Project } from '#contracts';

/** Each is a project, and has a token of its own. */
export const TEAMS = ['vision', 'speech'] as const;
export type Team = (typeof TEAMS)[number];

export const GUARANTEED_GPUS = 6;

const ownerOf = (team: Team): string => `demo-${team}`;

export function isTeamProject(project: Project): boolean {
  const guarantee = { gpuMillis: GUARANTEED_GPUS * 1000 };
  return TEAMS.some((name) => isDeepStrictEqual(project, { name, weight: 1, guarantee }));
}

export const isTeamOwner = (owner: string): boolean => TEAMS.some((team) => ownerOf(team) === owner);

/** Gives the secret. An earlier run's is lost, so its token is replaced. */
export async function renewToken(client: BerthClient, grant: Grant): Promise<string> {
  for await (const { name } of client.tokens())
    if (name === grant.name) await client.command('token.revoke', { token: name });
  return (await client.createToken(grant)).secret;
}

export async function teamTokens(client: BerthClient): Promise<Record<Team, string>> {
  const tokenOf = (team: Team): Promise<string> =>
    renewToken(client, { name: ownerOf(team), role: 'submitter', projects: [team] });
  return { vision: await tokenOf('vision'), speech: await tokenOf('speech') };
}
