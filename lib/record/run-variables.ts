// The variables that a run sets for its own processes, as against those that the user has set for every run.

type Variables = Record<string, string>;

/** Holds them again, as JSON. */
const LIST_VARIABLE = 'TENSORDUMP_SET_BY_RUN';

/** The same, with the list from which a run inside this one can tell them. */
export const runVariables = (variables: Variables): Variables => ({
  ...variables,
  [LIST_VARIABLE]: JSON.stringify(variables),
});

/** Removes those of an outer run from the environment, unless they have been changed since, and returns them. */
export function dropRunVariables(): Variables {
  const variables: Variables = JSON.parse(process.env[LIST_VARIABLE] || '{}');
  for (const [name, value] of Object.entries(variables)) if (process.env[name] === value) delete process.env[name];
  return variables;
}
