package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// patientValue remembers a bad value instead of ending the parse.
type patientValue struct {
	pflag.Value
	fault error
}

func (v *patientValue) Set(text string) error {
	if v.fault = v.Value.Set(text); v.fault != nil {
		want := map[string]string{"bool": "true or false", "int": "a whole number", "uint": "a whole number", "float64": "a number", "duration": "a duration such as 90s or 5m"}[v.Type()]
		if want != "" {
			v.fault = errors.New("want " + want)
		}
		v.fault = fmt.Errorf("%q: %w", text, v.fault)
	}
	return nil
}

// parseAll parses args, and returns a fault for each unknown flag and each bad
// value, where pflag would stop at the first. A flag with a bad value keeps its default.
func parseAll(fs *pflag.FlagSet, args []string) (faults []error) {
	values := map[*pflag.Flag]*patientValue{}
	fs.VisitAll(func(flag *pflag.Flag) {
		values[flag] = &patientValue{Value: flag.Value}
		flag.Value = values[flag]
	})
	for err := fs.Parse(args); err != nil; err = fs.Parse(args) {
		unknown, ok := errors.AsType[*pflag.NotExistError](err)
		if !ok {
			faults = append(faults, err)
			break
		}
		// Its value is not shown, since a misspelt flag can hold a secret.
		name := "--" + unknown.GetSpecifiedName()
		if short := unknown.GetSpecifiedShortnames(); short != "" {
			name, _, _ = strings.Cut("-"+short, "=")
		}
		faults = append(faults, fmt.Errorf("%s: no such flag", name))
		at := slices.IndexFunc(args, func(arg string) bool { return arg == name || strings.HasPrefix(arg, name+"=") })
		if at < 0 {
			break
		}
		end := at + 1
		if args[at] == name && end < len(args) && !strings.HasPrefix(args[end], "-") {
			end++
		}
		args = slices.Concat(args[:at], args[end:])
	}
	fs.VisitAll(func(flag *pflag.Flag) {
		if flag.Value = values[flag].Value; values[flag].fault != nil {
			faults = append(faults, fmt.Errorf("--%s=%w", flag.Name, values[flag].fault))
			_ = flag.Value.Set(flag.DefValue) // a failed Set may have left zero, which would be a second fault
		}
	})
	return faults
}
