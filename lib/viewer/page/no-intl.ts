// As it loads, uPlot starts two of Intl's formatters, which takes longer than all else in the script. The page writes
// its own labels and shows no dates, so the bundle gives uPlot these in their place.
class NumberFormat {
  format = String;
}

class DateTimeFormat {
  resolvedOptions = () => ({ timeZone: 'UTC' });
}

const formatters = { NumberFormat, DateTimeFormat };

export { formatters as Intl };
